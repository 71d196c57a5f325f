"""What the server does with each field of each API, and a value that shows it.

A key is a path. `tools[function].strict` is that field of a `tools` element whose `type` or `role`
is "function", wherever in the body it is, and `tools[mcp]` is such an element. Braces list
alternatives. Besides the packages' fields, there are those of vLLM's protocol files.
"""

import base64
from dataclasses import dataclass, field

from support.scripted import CALL, CITY, OPENING_A_CALL, saying


@dataclass
class Given:
    """A value that shows its effect only beside these other fields of the body."""

    value: object
    context: dict


@dataclass
class Api:
    path: str
    body: dict
    # The reply or the prompt changes.
    honoured: dict
    # Neither does.
    inert: dict
    # Neither does, and the log names it.
    left_out: dict = field(default_factory=dict)
    # An error names it.
    refused: dict = field(default_factory=dict)


def text(value, kind="text"):
    return {"type": kind, "text": value}


EOS = 256
# The answer is then a random run of these three letters.
SAMPLING = {"seed": 1, "logit_bias": {str(letter): 30 for letter in b"abc"}}
ENDING_AT_ONCE = {"logit_bias": {str(EOS): 100}}
STREAMED = {"stream": True}
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
ONE, TWO = {"const": 1}, {"const": 2}
RULE = 'root ::= "x"'
SIGNATURE = "octavo01" + base64.b64encode(b'"Hidden"').decode()
BREAKPOINT = {"mode": "explicit"}
EPHEMERAL = {"type": "ephemeral"}

SHARED_HONOURED = {
    "temperature": 0,
    "top_k": 1,
    "top_p": 0.001,
    "min_p": 1,
    "seed": 2,
    "{presence,frequency}_penalty": -2,
    "repetition_penalty": 50,
    "logit_bias": {"120": 100},
    "allowed_token_ids": [120],
    "bad_words": ["a", "b"],
    "stop": ["a", "b", "c"],
    "stop_token_ids": list(b"abc"),
    "include_stop_str_in_output": Given(True, {"stop": ["a", "b", "c"]}),
    "min_tokens": Given(3, ENDING_AT_ONCE),
    "ignore_eos": Given(True, ENDING_AT_ONCE),
    "skip_special_tokens": Given(False, ENDING_AT_ONCE | {"ignore_eos": True}),
    "stream": True,
    "request_id": "mine",
    "structured_outputs.json": ONE,
    "structured_outputs.json_object": True,
    "{structured_outputs.,guided_}choice": ["x"],
    "{structured_outputs.,guided_,}regex": "x",
    "{structured_outputs.grammar,guided_grammar,grammar,ebnf}": RULE,
    "{guided_json,json_schema}": ONE,
}
SHARED_INERT = {
    "{user,session_id,guided_decoding_backend}": "a",
    "{priority,stream_interval,routed_experts_prompt_start,length_penalty}": 2,
    "{spaces_between_special_tokens,return_mm_kwargs}": False,
    "return_token_offsets": True,
}
SHARED_LEFT_OUT = {"{media_io_kwargs,mm_processor_kwargs}": {"image": {"size": 1}}}
SHARED_REFUSED = {
    "model": "other",
    "{use_beam_search,watermarking,return_prompt_text,grammar_lazy}": True,
    "{kv_transfer_params,ec_transfer_params,vllm_xargs,repetition_detection}": {"a": 1},
    "{logits_processors,logprob_token_ids}": [1],
    "{prompt_embeds,structural_tag,guided_whitespace_pattern}": "a",
    "structured_outputs.{structural_tag,whitespace_pattern}": "a",
    "structured_outputs.disable_{any_whitespace,additional_properties}": True,
}
TEMPLATE_HONOURED = {
    "chat_template_kwargs": THINKING["chat_template_kwargs"],
    "thinking_token_budget": Given(2, THINKING),
    "include_reasoning": Given(False, THINKING),
    "documents": [{"title": "a", "text": "b"}],
}
SCHEMA_FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "schema": ONE}}
WITH_SCHEMA = {"response_format": SCHEMA_FORMAT}
COMPLETION_HONOURED = SHARED_HONOURED | {
    "max_tokens": 2,
    "n": 2,
    "prompt_logprobs": 1,
    "return_token_ids": True,
    "truncate_prompt_tokens": 3,
    "truncation_side": Given("right", {"truncate_prompt_tokens": 3, "return_token_ids": True}),
    "stream_options.include_usage": Given(True, STREAMED),
    "stream_options.continuous_usage_stats": Given(
        True, STREAMED | {"stream_options": {"include_usage": True}}
    ),
    "response_format[json_object]": {},
    "response_format[json_object].schema": Given(ONE, {"response_format": {"type": "json_object"}}),
    "response_format[json_schema].json_schema.schema": Given(TWO, WITH_SCHEMA),
}
COMPLETION_INERT = SHARED_INERT | {
    "stream_options.include_obfuscation": Given(True, STREAMED),
    "response_format[text]": {},
    "response_format[json_schema].json_schema.name": Given("b", WITH_SCHEMA),
    "response_format[json_schema].json_schema.strict": Given(True, WITH_SCHEMA),
}
COMPLETION_LEFT_OUT = SHARED_LEFT_OUT | {
    "response_format[json_schema].json_schema.description": Given("a", WITH_SCHEMA),
    "mirostat": 2,
}
COMPLETION_REFUSED = SHARED_REFUSED | {
    "best_of": 2,
    "suffix": "a",
    "response_format[structural_tag]": {},
}
OPENAI_INERT = {
    "metadata": {"a": "b"},
    "{prompt_cache_key,safety_identifier}": "a",
    "prompt_cache_retention": "24h",
    "prompt_cache_options.mode": "explicit",
    "prompt_cache_options.ttl": "30m",
    "service_tier": "flex",
    "store": True,
}

TEXT = Api(
    "/v1/completions",
    {"prompt": "A prompt that fills a few pages of the cache. " * 4, "max_tokens": 24} | SAMPLING,
    honoured=COMPLETION_HONOURED
    | {
        "prompt": "b",
        "echo": True,
        "logprobs": 1,
        "add_special_tokens": False,
        "return_tokens_as_token_ids": Given(True, {"logprobs": 1}),
        "cache_salt": "text",
    },
    inert=COMPLETION_INERT,
    left_out=COMPLETION_LEFT_OUT,
    refused=COMPLETION_REFUSED | {"thinking_token_budget": 1},
)

CALLING = OPENING_A_CALL | {"max_tokens": 90}
CALLING_TWICE = saying(CALL + CALL) | {"max_tokens": 200}
WEATHER, CLOCK = ({"type": "function", "function": {"name": name}} for name in ("weather", "time"))
ALLOWED = {"mode": "required", "tools": [WEATHER]}
WITH_ALLOWED = {
    "tool_choice": {"type": "allowed_tools", "allowed_tools": ALLOWED},
    "max_tokens": 40,
}
CHAT = Api(
    "/v1/chat/completions",
    SAMPLING
    | {
        "max_tokens": 24,
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}, CLOCK],
        "messages": [
            {"role": "system", "content": [text("Be brief.")]},
            {"role": "user", "content": "Weather?"},
            {"role": "developer", "content": "Be kind."},
            {
                "role": "assistant",
                "content": [{"type": "refusal", "refusal": "No."}],
                "tool_calls": [WEATHER | {"id": "1"}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "Sun"},
        ],
    },
    honoured=COMPLETION_HONOURED
    | TEMPLATE_HONOURED
    | {
        "max_completion_tokens": 2,
        "logprobs": True,
        "top_logprobs": Given(1, {"logprobs": True}),
        "return_tokens_as_token_ids": Given(True, {"logprobs": True}),
        "add_special_tokens": True,
        "add_generation_prompt": False,
        "continue_final_message": Given(True, {"add_generation_prompt": False}),
        "cache_salt": "chat",
        "reasoning_effort": "high",
        "parallel_tool_calls": Given(False, CALLING_TWICE),
        "messages[{system,developer,user,assistant}].{content,name}": "b",
        "messages[assistant].{refusal,reasoning,reasoning_content}": "b",
        "messages[tool].{content,tool_call_id}": "b",
        "content[text].text": "b",
        "content[refusal].refusal": "b",
        "tool_calls[function].{id,function.name}": "b",
        "tool_calls[function].function.arguments": '{"a": 1}',
        "tools[function].function.{name,description}": "b",
        "tools[function].function.parameters": {"type": "object"},
        "tools[function].function.strict": Given(True, CALLING),
        "tool_choice": "required",
        "tool_choice[function].function.name": Given("time", {"tool_choice": WEATHER}),
        "tool_choice[allowed_tools].allowed_tools.mode": Given("auto", WITH_ALLOWED),
        "tool_choice[allowed_tools].allowed_tools.tools": Given([CLOCK], WITH_ALLOWED),
    },
    inert=COMPLETION_INERT
    | OPENAI_INERT
    | {
        "prediction": {"type": "content", "content": "a"},
        "content[text].prompt_cache_breakpoint": BREAKPOINT,
        "tools[function].{,function.}defer_loading": True,
    },
    left_out=COMPLETION_LEFT_OUT | {"verbosity": "low", "web_search_options": {}},
    refused=COMPLETION_REFUSED
    | {
        "echo": True,
        "chat_template": "a",
        "modalities": ["text", "audio"],
        "{audio,moderation,function_call}": {"a": 1},
        "functions": [{"name": "a"}],
        "messages[function]": {"name": "a", "content": "b"},
        "messages[assistant].{audio,function_call}": {"a": 1},
        "content[{image_url,input_audio,file}]": {},
        "{tools,tool_calls,tool_choice}[custom]": {"custom": {"name": "a"}},
    },
)

NAMED = {"type": "function", "name": "weather"}
SCHEMA_TEXT = {"format": {"type": "json_schema", "name": "a", "schema": ONE}}
ALLOWED_RESPONSES = {
    "tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [NAMED]},
    "max_output_tokens": 40,
}
OTHER_NAMED = {"type": "custom", "name": "patch"}
PATCHING = {"tool_choice": OTHER_NAMED, "max_output_tokens": 90}
HOSTED_TOOLS = (
    "web_search,web_search_2025_08_26,web_search_preview,web_search_preview_2025_03_11,"
    "file_search,code_interpreter,image_generation,mcp,programmatic_tool_calling"
)
BUILT_IN_TOOLS = "computer,computer_use_preview,shell,apply_patch"
CALLS = "{function_call,custom_tool_call}"
OUTPUTS = "{function_call,custom_tool_call}_output"
RESPONSES = Api(
    "/v1/responses",
    SAMPLING
    | {
        "max_output_tokens": 24,
        "tools": [
            NAMED | {"parameters": CITY},
            OTHER_NAMED | {"format": {"type": "grammar", "syntax": "lark", "definition": "x"}},
            {"type": "tool_search", "execution": "client"},
            {"type": "namespace", "name": "sky", "tools": [{"type": "function", "name": "stars"}]},
        ],
        "input": [
            {"type": "message", "role": "user", "content": [text("Weather?", "input_text")]},
            {"type": "reasoning", "summary": [text("So", "summary_text")]},
            {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "2", "name": "patch", "input": "x"},
            {"type": "tool_search_call", "call_id": "3", "arguments": {}},
            {"type": "function_call_output", "call_id": "1", "output": [text("a", "input_text")]},
            {"type": "custom_tool_call_output", "call_id": "2", "output": "Done"},
            {"type": "tool_search_output", "call_id": "3", "tools": []},
            {"type": "reasoning", "content": [text("Hm", "reasoning_text")]},
            {
                "role": "assistant",
                "content": [text("Sun", "output_text"), {"type": "refusal", "refusal": "No."}],
            },
            {"type": "additional_tools", "role": "developer", "tools": []},
            {"type": "configuration_update"},
            {"role": "user", "content": "Thanks"},
        ],
    },
    honoured=SHARED_HONOURED
    | TEMPLATE_HONOURED
    | {
        "instructions": "a",
        "max_output_tokens": 2,
        "cache_salt": "responses",
        "include": Given(["reasoning.encrypted_content"], THINKING),
        "parallel_tool_calls": Given(False, CALLING_TWICE | {"max_output_tokens": 200}),
        "{,input[configuration_update].}reasoning.effort": "high",
        "reasoning.context": "current_turn",
        "text.format[json_object]": {},
        "text.format[json_schema].schema": Given(TWO, {"text": SCHEMA_TEXT}),
        "input[configuration_update].text": SCHEMA_TEXT,
        "input[message].role": "system",
        "input[message].content": "b",
        "content[{input,output,reasoning}_text].text": "b",
        "content[refusal].refusal": "b",
        "{summary[summary_text],output[input_text]}.text": "b",
        "input[reasoning].encrypted_content": SIGNATURE,
        f"input[{CALLS}].{{call_id,name,namespace}}": "b",
        "input[function_call].arguments": '{"a": 1}',
        "input[custom_tool_call].input": "b",
        f"input[{OUTPUTS}].{{call_id,output}}": "b",
        "output[input_{image,file,audio}]": {},
        "input[tool_search_{call,output}].call_id": "b",
        "input[tool_search_call].arguments": {"a": 1},
        "input[{tool_search_output,additional_tools}].tools": [{"type": "custom", "name": "b"}],
        "tools[{function,custom,namespace}].{name,description}": "b",
        "tools[{function,custom}].defer_loading": True,
        "tools[function].{parameters,output_schema}": {"type": "object"},
        "tools[function].strict": Given(True, OPENING_A_CALL | {"max_output_tokens": 90}),
        "tools[tool_search].description": "b",
        "tools[tool_search].parameters": CITY,
        "tools[tool_search].execution": "server",
        "format[text]": {},
        "format[grammar].definition": "y",
        "format[grammar].syntax": Given("regex", PATCHING),
        "tool_choice": "required",
        "tool_choice[function].name": Given(
            "patch", {"tool_choice": NAMED, "max_output_tokens": 40}
        ),
        "tool_choice[custom].name": Given("weather", PATCHING),
        "tool_choice[allowed_tools].mode": Given("auto", ALLOWED_RESPONSES),
        "tool_choice[allowed_tools].tools": Given([OTHER_NAMED], ALLOWED_RESPONSES),
    },
    inert=SHARED_INERT
    | OPENAI_INERT
    | {
        "{access_programs,storage_routing,client_metadata}": {"a": "b"},
        "max_tool_calls": 1,
        "prompt_cache_options.comparison_response_id": "a",
        "stream_options.include_obfuscation": Given(True, STREAMED),
        "reasoning.{,generate_}summary": "auto",
        "text.format[text]": {},
        "text.format[json_schema].name": Given("b", {"text": SCHEMA_TEXT}),
        "text.format[json_schema].strict": Given(True, {"text": SCHEMA_TEXT}),
        f"input[{{message,reasoning,{CALLS},{OUTPUTS},tool_search_{{call,output}}}}].id": "b",
        "input[{additional_tools,configuration_update}].id": "b",
        f"input[{{message,reasoning,function_call,{OUTPUTS}}}].status": "completed",
        "input[tool_search_{call,output}].status": "completed",
        "input[tool_search_{call,output}].execution": "client",
        f"input[{{{CALLS},{OUTPUTS}}}].caller": {"type": "direct"},
        "input[function_call_output].{name,namespace}": "b",
        "input[message].phase": "commentary",
        "input[additional_tools].role": "developer",
        "{content,output}[input_text].prompt_cache_breakpoint": BREAKPOINT,
        "content[output_text].{annotations,logprobs}": [{"a": 1}],
    },
    left_out=SHARED_LEFT_OUT
    | {
        "image": {"a": "b"},
        "text.verbosity": "low",
        "text.format[json_schema].description": Given("a", {"text": SCHEMA_TEXT}),
        f"tools[{{{HOSTED_TOOLS},clock}}]": {},
    },
    refused=SHARED_REFUSED
    | {
        "{background,enable_response_messages,prompt_cache_options.prewarm}": True,
        "{conversation,previous_response_id,chat_template}": "a",
        "{background_options,moderation,prompt,previous_response}": {"a": 1},
        "{context_management,previous_input_messages}": [{"type": "compaction"}],
        "top_logprobs": 1,
        "truncation": "auto",
        "reasoning.mode": "pro",
        "{,input[configuration_update].}reasoning.experimental": {"persistent": {}},
        "input[configuration_update].tools": {"add": []},
        f"{{input[{CALLS}],tools[{{function,custom}}]}}.async": True,
        "tools[{function,custom}].allowed_callers": ["programmatic"],
        f"tools[{{{BUILT_IN_TOOLS},local_shell,video_read}}]": {},
        f"tool_choice[{{{HOSTED_TOOLS},{BUILT_IN_TOOLS},computer_use}}]": {},
        "content[input_{image,file,audio,video_reference}]": {},
        "input[{file_search,web_search,image_generation,code_interpreter,mcp}_call]": {},
        "input[{computer,local_shell,shell,apply_patch,clock}_call{,_output}]": {},
        "input[video_{metadata,read}_call{,_output}]": {},
        "input[mcp_{list_tools,approval_request,approval_response}]": {},
        "input[{compaction,compaction_trigger,program,program_output,item_reference}]": {},
        "input[{reasoning_deadline,current_time_reminder}]": {},
    },
)

ENABLED = {"thinking": {"type": "enabled", "budget_tokens": 5}}
ADAPTIVE = {"thinking": {"type": "adaptive"}}
CLEARING = {"type": "clear_thinking_20251015", "keep": {"type": "thinking_turns", "value": 2}}
WITH_CLEARING = {"context_management": {"edits": [CLEARING]}}
LONG = {"max_tokens": 200}
MESSAGES = Api(
    "/v1/messages",
    SAMPLING
    | {
        "max_tokens": 24,
        "system": [text("Be brief.")],
        "tools": [
            {"type": "custom", "name": "weather", "input_schema": CITY},
            {"name": "time", "input_schema": {}, "defer_loading": True},
            {"name": "date", "input_schema": {}},
        ],
        "context_management": {"edits": []},
        "messages": [
            {
                "role": "user",
                "content": [
                    text("Weather?"),
                    {"type": "document", "source": {"type": "text", "data": "Map"}},
                    {"type": "document", "source": {"type": "content", "content": "Key"}},
                    {"type": "search_result", "title": "A", "source": "B", "content": [text("C")]},
                ],
            },
            {
                "role": "assistant",
                "content": [{"type": "thinking", "thinking": ""}, text("Where?")],
            },
            {"role": "user", "content": "Here"},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "So"}, text("Oh")]},
            {"role": "user", "content": "Well?"},
            {"role": "system", "content": "Be kind."},
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "weather", "input": {}}],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "1",
                        "content": [{"type": "tool_reference", "tool_name": "date"}],
                    },
                    {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "date"}},
                    {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "time"}},
                ],
            },
        ],
    },
    honoured=SHARED_HONOURED
    | TEMPLATE_HONOURED
    | {
        "max_tokens": 2,
        "stop_sequences": ["a", "b", "c"],
        "cache_salt": "messages",
        "{system[text],content[text]}.text": "b",
        "{,messages[system].}output_config.effort": "high",
        "{output_config.format,output_format}[json_schema]": {"schema": ONE},
        "output_config.format[json_schema].schema": Given(
            TWO, {"output_config": {"format": {"type": "json_schema", "schema": ONE}}}
        ),
        "messages[system].clear_at": "next_user_message",
        "content[thinking].thinking": "b",
        "content[thinking].signature": SIGNATURE,
        "content[document].{title,context}": "b",
        "content[search_result].{title,source}": "b",
        "source[text].data": "b",
        "content[tool_use].{id,name}": "b",
        "content[tool_use].input": {"a": 1},
        "content[tool_result].{tool_use_id,content}": "b",
        "content[tool_result].is_error": True,
        "content[tool_result].status": "failed",
        "{content[tool_reference].tool_name,tool[tool_reference].name}": "time",
        "tool[tool_definition]": {"definition": {"name": "b", "input_schema": {}}},
        "tools[custom].{name,description}": "b",
        "tools[custom].input_schema": {"type": "object", "required": ["a"]},
        "tools[custom].input_examples": [{"city": "Zürich"}],
        "tools[custom].defer_loading": True,
        "tools[custom].strict": Given(True, CALLING),
        "tool_choice[none]": Given({}, saying(CALL) | LONG),
        "tool_choice[tool].name": Given(
            "date", {"tool_choice": {"type": "tool", "name": "weather"}, "max_tokens": 40}
        ),
        "tool_choice[auto].disable_parallel_tool_use": Given(
            True, CALLING_TWICE | {"tool_choice": {"type": "auto"}}
        ),
        "tool_choice[any].disable_parallel_tool_use": Given(
            True, LONG | {"tool_choice": {"type": "any"}, "min_tokens": 100, "max_tokens": 400}
        ),
        "thinking[{disabled,between_tools}]": Given({}, THINKING),
        "thinking[enabled].budget_tokens": Given(2, ENABLED),
        "thinking[enabled].display": Given("omitted", ENABLED),
        "thinking[adaptive].display": Given("omitted", ADAPTIVE),
        "keep[thinking_turns].value": Given(1, WITH_CLEARING),
        "keep[all]": Given(
            {}, {"context_management": {"edits": [CLEARING | {"keep": {"value": 1}}]}}
        ),
    },
    inert=SHARED_INERT
    | {
        "{metadata,diagnostics,billing_policy}": {"a": "b"},
        "{service_tier,speed,inference_geo,fallbacks,fallback_credit_token}": "a",
        "{,system[text].,tools[custom].}cache_control": EPHEMERAL,
        "content[{text,document,search_result}].cache_control": EPHEMERAL,
        "content[tool_{use,result,reference,addition,removal}].cache_control": EPHEMERAL,
        "{system,content}[text].citations": [{"type": "char_location"}],
        "source[text].media_type": "text/plain",
        "content[tool_use].caller": {"type": "direct"},
        "tools[custom].eager_input_streaming": True,
        "tool_choice[tool].disable_parallel_tool_use": Given(
            True, {"tool_choice": {"type": "tool", "name": "weather"}}
        ),
        "thinking[enabled].block_binding": Given({"a": "b"}, ENABLED),
        "thinking[adaptive].block_binding": Given({"a": "b"}, ADAPTIVE),
        "resumption[disabled]": {},
    },
    left_out=SHARED_LEFT_OUT
    | {
        "server_timeout_minutes": 15,
        "output_config.task_budget": {"type": "tokens", "total": 1000},
        "content[redacted_thinking]": {"data": "a"},
        "content[{document,search_result}].citations": {"enabled": True},
        "tools[web_search_{20250305,20260209,20260318}]": {},
        "tools[web_fetch_{20250910,20260209,20260309,20260318}]": {},
        "tools[code_execution_{20250522,20250825,20260120,20260521}]": {},
        "tools[{advisor_20260301,tool_search_tool_{bm25,regex}{,_20251119}}]": {},
    },
    refused=SHARED_REFUSED
    | {
        "{container,chat_template,content[tool_{use,result}].toolset_name}": "a",
        "{compaction,thread}": {"type": "create"},
        "mcp_servers": [{"type": "url"}],
        "resumption[enabled]": {},
        "context_management.edits[{clear_tool_uses_20250919,compact_20260112}]": {},
        "tools[custom].allowed_callers": ["code_execution_20250825"],
        "tools[{bash,computer,text_editor}_{20241022,20250124}]": {},
        "tools[{text_editor_{20250429,20250728},computer_20251124,memory_20250818}]": {},
        "tools[{{browser,computer}_toolset_20260801,mcp_toolset,wait_20261101}]": {},
        "tool[mcp_{tool,toolset}_reference]": {},
        "source[{base64,url,file}]": {},
        "content[{image,browser_state,container_upload,compaction,fallback}]": {},
        "content[{server_tool_use,mcp_tool_{use,result,listing}}]": {},
        "content[{web_search,web_fetch,advisor,tool_search}_tool_result]": {},
        "content[{,bash_,text_editor_}code_execution_tool_result]": {},
    },
)
