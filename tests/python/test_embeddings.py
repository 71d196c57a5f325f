"""/v1/embeddings, /rerank and /score against sentence-transformers and Transformers."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.encoders import CROSS_ENCODER, E5, MINILM, MULTILINGUAL, TEXTS, mixed_texts, trained
from support.logits import float32_model
from support.paths import OCTAVO
from support.server import send, serve, wait_until

LONG = "Rivers carry sand to the sea, where it settles. " * 80
WHOLE, MODULE = "config_sentence_transformers.json", "sentence_bert_config.json"
TOKENIZER = "tokenizer_config.json"


def embed(server, texts, **fields):
    reply = server.post("/v1/embeddings", {"input": texts} | fields)
    return np.array([each["embedding"] for each in reply["data"]], np.float32)


def scores(server, queries, documents, **fields):
    reply = server.post("/score", {"text_1": queries, "text_2": documents} | fields)
    return np.array([each["score"] for each in reply["data"]])


def least_cosine(found, expected):
    unit = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (found, expected)]
    return (unit[0].astype(float) * unit[1]).sum(1).min()


def refusal(server, path, body, status=400):
    found, reply = server.request("POST", path, body)
    assert found == status, reply
    return json.loads(reply)["error"]["message"]


@pytest.fixture(scope="module")
def minilm():
    trained(MINILM)
    with serve(MINILM, "-q", "int8") as server:
        yield server


@pytest.fixture(scope="module")
def reranker():
    reference = trained(CROSS_ENCODER, "CrossEncoder")
    with serve(CROSS_ENCODER) as server:
        yield server, reference


@pytest.mark.parametrize("name", [MINILM, E5, pytest.param(MULTILINGUAL, marks=pytest.mark.slow)])
def test_tokens_and_vectors_are_sentence_transformers(name):
    reference = trained(name)
    texts = [*TEXTS, LONG]
    expected = reference.encode(texts)
    with serve(name) as server:
        found = embed(server, texts, truncate_prompt_tokens=-1)
        for text in [*TEXTS, *mixed_texts(300)]:
            tokens = server.post("/tokenize", {"prompt": text})["tokens"]
            assert tokens == reference.tokenizer(text).input_ids, repr(text)
    with serve(name, "-q", "int8") as server:
        narrow = embed(server, texts, truncate_prompt_tokens=-1)
    print(f"{name}: {least_cosine(found, expected):.7f} {least_cosine(narrow, expected):.5f}")
    assert least_cosine(found, expected) >= 0.99999 and least_cosine(narrow, expected) >= 0.999
    assert abs(found - expected).max() < 1e-4


def test_scores_are_the_cross_encoders_also_when_cut(reranker):
    server, reference = reranker
    pairs = [(TEXTS[1], text) for text in [*TEXTS[:9], LONG]]
    pairs += [(LONG, TEXTS[0]), (LONG, LONG + "a"), (LONG + "a", LONG), (LONG, LONG)]
    found = scores(server, *zip(*pairs, strict=True), truncate_prompt_tokens=-1)
    error = abs(found - reference.predict(pairs)).max()
    print(f"{CROSS_ENCODER}: {error:.1e}")
    assert error < 1e-3


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
def test_rerank_orders_by_score(reranker, path):
    server, _ = reranker
    expected = scores(server, TEXTS[1], TEXTS[:5])
    documents = [{"text": TEXTS[0]}, *TEXTS[1:5]]
    reply = server.post(path, {"query": TEXTS[1], "documents": documents, "top_n": 3})
    assert reply["results"] == [
        {"index": index, "document": {"text": TEXTS[index]}, "relevance_score": expected[index]}
        for index in np.argsort(-expected)[:3]
    ]
    assert reply["model"] == CROSS_ENCODER and reply["usage"]["total_tokens"] > 50


def test_an_embedder_scores_by_cosine(minilm):
    vectors = embed(minilm, TEXTS[:4])
    assert abs(scores(minilm, TEXTS[0], TEXTS[1:4]) - vectors[1:] @ vectors[0]).max() < 1e-6
    paired = (vectors[:2] * vectors[2:]).sum(1)
    assert abs(scores(minilm, TEXTS[:2], TEXTS[2:4]) - paired).max() < 1e-6


def test_floats_base64_and_tokens_give_the_same_bits(minilm):
    floats = embed(minilm, TEXTS[:3])
    # Unless it is told otherwise, this client asks for Base64.
    reply = minilm.client().embeddings.create(model=MINILM, input=TEXTS[:3])
    assert (np.array([each.embedding for each in reply.data], np.float32) == floats).all()
    tokens = [minilm.post("/tokenize", {"prompt": text})["tokens"] for text in TEXTS[:3]]
    assert reply.usage.prompt_tokens == sum(map(len, tokens))
    assert (embed(minilm, tokens) == floats).all() and (embed(minilm, tokens[1]) == floats[1]).all()
    text = minilm.post("/detokenize", {"tokens": tokens[0][1:-1]})["prompt"]
    assert text == TEXTS[0].lower()
    assert subprocess.run(minilm.curl_line + " -f --noproxy '*'", shell=True).returncode == 0


@pytest.mark.threads
@pytest.mark.parametrize("flags", [[], ["-q", "int8"]])
def test_a_vector_has_the_same_bits_in_any_company(flags):
    trained(MINILM)
    texts = [*TEXTS[:6], *mixed_texts(10)]
    with serve(MINILM, *flags, "--threads", 1) as server:
        alone = np.concatenate([embed(server, text) for text in texts])
    with serve(MINILM, *flags, "--threads", 3) as server, ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda step: embed(server, texts[::step])[::step], [1, -1, 1]):
            assert (found == alone).all()


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/embeddings", {"input": ["a", LONG]}, "`input[1]` has 882 tokens"),
        ("/v1/embeddings", {"input": []}, "must not be empty"),
        ("/v1/embeddings", {"input": ["a"] * 2049}, "2048"),
        ("/v1/embeddings", {"input": [[101, 99999]]}, "check_embedding_ctx_length"),
        ("/v1/embeddings", {"input": "a", "dimensions": 100}, "is_matryoshka"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "bytes"}, "'float' or 'base64'"),
        ("/v1/embeddings", {"input": "a b", "truncate_prompt_tokens": 2}, "cut to nothing"),
        ("/score", {"text_1": ["a", "b"], "text_2": ["a"] * 3}, "one for each of the 3"),
        ("/v1/rerank", {"query": "a", "documents": [1]}, "`documents[0]`"),
        ("/v1/completions", {"prompt": "a"}, "can write text"),
    ],
)
def test_a_bad_request_is_named(minilm, path, body, words):
    assert words in refusal(minilm, path, body)


def test_a_cross_encoder_gives_no_vectors_and_cuts_nothing_unasked(reranker):
    server, _ = reranker
    assert "give embeddings" in refusal(server, "/v1/embeddings", {"input": "a"})
    body = {"query": "a", "documents": ["b", LONG]}
    assert "`documents[1]` with its query has" in refusal(server, "/rerank", body)
    assert len(server.post("/rerank", body | {"max_tokens_per_doc": 100})["results"]) == 2


def test_dimensions_cut_a_matryoshka_vector_before_it_is_scaled(minilm):
    whole = embed(minilm, TEXTS[0])[:, :64]
    with serve(MINILM, "-q", "int8", "--hf-overrides", '{"matryoshka_dimensions": [64]}') as server:
        assert (
            abs(embed(server, TEXTS[0], dimensions=64) - whole / np.linalg.norm(whole)).max() < 1e-6
        )
        assert "one of 64" in refusal(server, "/v1/embeddings", {"input": "a", "dimensions": 32})


def test_a_query_passes_a_corpus_and_a_client_that_leaves_takes_its_work_along(minilm):
    with send(minilm, {"input": [LONG[:1000]] * 1800}, "/v1/embeddings"):
        wait_until(lambda: minilm.metric("vllm:num_requests_waiting") > 0)
        embed(minilm, "a")
        assert minilm.metric("vllm:num_requests_waiting") > 900
    wait_until(lambda: minilm.metric("vllm:num_requests_waiting") == 0)
    assert minilm.metric("vllm:request_success_total", finished_reason="abort") > 900


@pytest.mark.parametrize("mode", ["cls", "max"])
def test_a_seeded_xlm_roberta_pools_as_its_files_say(tmp_path, mode):
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoModel, XLMRobertaConfig

    tokenizer = trained(MINILM).tokenizer
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    sizes = dict(hidden_size=48, num_hidden_layers=2, num_attention_heads=2, intermediate_size=72)
    config = XLMRobertaConfig(**sizes, initializer_range=0.2, pad_token_id=0, type_vocab_size=1)
    torch.manual_seed(0)
    for each in (AutoModel.from_config(config), tokenizer):
        each.save_pretrained(tmp_path / "bare")
    reference = SentenceTransformer(
        str(tmp_path / "bare"), prompts={"q": "query: "}, default_prompt_name="q", device="cpu"
    )
    reference[1].pooling_mode = mode
    reference.save(str(tmp_path / "model"), create_model_card=False)
    with serve(tmp_path / "model") as server:
        assert abs(embed(server, TEXTS) - reference.encode(TEXTS)).max() < 1e-4
    assert f"by {mode} pooling" in subprocess.check_output(
        [OCTAVO, "inspect", tmp_path / "model"], text=True
    )


def saved_again(name, kind, folder, changes):
    """Saves the model with these keys replaced, file by file, and loads that."""
    reference = trained(name, kind)
    reference.save(str(folder), create_model_card=False)
    for file, keys in changes.items():
        (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | keys))
    return lambda: type(reference)(str(folder), device="cpu")


@pytest.mark.parametrize(
    "changes",
    [
        {WHOLE: {"truncate_dim": 128}, TOKENIZER: {"truncation_side": "left"}},
        {TOKENIZER: {"do_lower_case": False, "tokenize_chinese_chars": False}},
        {TOKENIZER: {"strip_accents": False}},
    ],
)
def test_an_embedders_saved_settings_count(tmp_path, changes):
    reference = saved_again(MINILM, "SentenceTransformer", tmp_path, changes)()
    texts = [*TEXTS, LONG + "That is all."]
    expected = reference.encode(texts)
    with serve(tmp_path) as server:
        assert abs(embed(server, texts, truncate_prompt_tokens=-1) - expected).max() < 1e-4
        cosines = reference.similarity(expected[:1], expected[1:4])[0].numpy()
        assert abs(scores(server, texts[0], texts[1:4]) - cosines).max() < 1e-4
        assert "no effect" not in server.log()


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"activation_fn": "torch.nn.modules.activation.Sigmoid"},
        {"prompts": {"q": "find: "}, "default_prompt_name": "q"},
    ],
)
def test_a_cross_encoders_saved_settings_count(tmp_path, keys):
    reference = saved_again(CROSS_ENCODER, "CrossEncoder", tmp_path, {WHOLE: keys})()
    expected = reference.predict([(TEXTS[1], text) for text in TEXTS[:4]])
    with serve(tmp_path) as server:
        assert abs(scores(server, TEXTS[1], TEXTS[:4]) - expected).max() < 1e-3
        assert "no effect" not in server.log()


@pytest.mark.parametrize(
    ("name", "kind", "file", "keys", "words"),
    [
        (CROSS_ENCODER, "CrossEncoder", WHOLE, {"activation_fn": "torch.nn.Tanh"}, "Sigmoid"),
        (MINILM, "SentenceTransformer", MODULE, {"modality_config": {"message": {}}}, "template"),
        (MINILM, "SentenceTransformer", MODULE, {"processing_kwargs": {"text": {}}}, "tokenizer"),
        (MINILM, "SentenceTransformer", MODULE, {"transformer_task": "fill-mask"}, "extraction"),
    ],
)
def test_a_saved_setting_that_is_not_built_is_named(tmp_path, name, kind, file, keys, words):
    saved_again(name, kind, tmp_path, {file: keys})
    result = subprocess.run([OCTAVO, "inspect", tmp_path], capture_output=True, text=True)
    assert result.returncode == 1 and words in result.stderr and next(iter(keys)) in result.stderr


def test_flags_for_text_and_images_are_noted():
    trained(MINILM), trained(CROSS_ENCODER, "CrossEncoder")
    flags = ["--tool-call-parser", "hermes", "--limit-mm-per-prompt.image", 1]
    with serve(MINILM, *flags, "--override-generation-config.top_k", 3) as server:
        for name in ("--tool-call-parser", "--limit-mm-per-prompt", "--override-generation-config"):
            assert f"{name} has no effect" in server.log()
    command = [OCTAVO, "serve", CROSS_ENCODER, "--convert", "embed", "--port", "0"]
    assert "gives no vectors" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_decoder_gives_its_last_tokens_state(tiny_qwen3, tmp_path):
    import torch
    from support.tiny import copy_tokenizer

    # As Qwen3-Embedding is saved: without a head, and without "model." in its names.
    model = float32_model(tiny_qwen3).model
    model.save_pretrained(tmp_path)
    copy_tokenizer(tiny_qwen3, tmp_path)
    kinds = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in kinds.items()
    ]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_lasttoken": true}')
    texts = [*TEXTS[:5], LONG]
    with serve(tmp_path, "--dtype", "float32") as server, torch.no_grad():
        found = embed(server, texts)
        # From the prefix cache, this time.
        assert (embed(server, texts) == found).all()
        for text, vector in zip(texts, found, strict=True):
            tokens = torch.tensor([server.post("/tokenize", {"prompt": text})["tokens"]])
            state = model(tokens).last_hidden_state[0, -1]
            assert abs(vector - (state / state.norm()).numpy()).max() < 1e-5
        assert "must not be empty" in refusal(server, "/v1/embeddings", {"input": ""})
    with serve(tiny_qwen3, "--dtype", "float32", "--runner", "pooling") as server:
        assert (embed(server, texts) == found).all()
