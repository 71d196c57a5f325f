"""Answer a question from Octavo's manual: embed, rerank, then chat, all on one server.

octavo serve --config examples/ask_manual/serve.yaml
pip install openai
python examples/ask_manual/ask.py "Which port does the server listen on?"
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from openai import OpenAI

MANUAL = Path(__file__).resolve().parents[2] / "docs"
PASSAGE_CHARACTERS = 600
CANDIDATES = 20
SOURCES = 3
# The rare passage that is longer than a model reads is judged by its start.
CUT = {"truncate_prompt_tokens": -1}


def passages_of(page: Path) -> Iterator[str]:
    """Each starts with its page's name and its heading."""
    for section in page.read_text(encoding="utf-8").split("\n#"):
        heading, *lines = section.lstrip("# ").splitlines()
        text = ""
        for number, line in enumerate(lines, 1):
            text += line + "\n"
            if len(text) > PASSAGE_CHARACTERS or (number == len(lines) and text.strip()):
                yield f"{page.name}, {heading}\n{text.strip()}"
                text = ""


def nearest(client: OpenAI, question: str, passages: list[str]) -> list[str]:
    reply = client.embeddings.create(model="embed", input=[question, *passages], extra_body=CUT)
    asked, *vectors = (each.embedding for each in reply.data)
    cosines = [sum(a * b for a, b in zip(asked, vector, strict=True)) for vector in vectors]
    return [text for _, text in sorted(zip(cosines, passages, strict=True))[-CANDIDATES:]]


def best(client: OpenAI, question: str, passages: list[str]) -> list[str]:
    body = {"model": "rerank", "query": question, "documents": passages, "top_n": SOURCES, **CUT}
    reply = client.post("/rerank", body=body, cast_to=dict[str, Any])
    return [passages[each["index"]] for each in reply["results"]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("question")
    parser.add_argument("--url", default="http://127.0.0.1:8000/v1")
    arguments = parser.parse_args()
    client = OpenAI(base_url=arguments.url, api_key=os.environ.get("VLLM_API_KEY", "unused"))
    question = arguments.question

    passages = [text for page in sorted(MANUAL.glob("*.md")) for text in passages_of(page)]
    sources = best(client, question, nearest(client, question, passages))
    prompt = "\n\n".join([*reversed(sources), f"Answer from the text above, briefly: {question}"])
    reply = client.chat.completions.create(
        model="chat", messages=[{"role": "user", "content": prompt}], temperature=0, max_tokens=100
    )
    print(reply.choices[0].message.content, end="\n\n")
    for source in sources:
        print("From", source.partition("\n")[0])


if __name__ == "__main__":
    main()
