"""Embed passages of mixed length with Octavo over HTTP, ONNX Runtime and sentence-transformers.

All three start from text, and take turns. The peers get their passages sorted by length, in the
batch size that suits them best. The ONNX file is an int8 export of the same model.

example: embeddings.py --text wikitext-test.txt --onnx model_quantized.onnx -- \\
             sentence-transformers/all-MiniLM-L6-v2 -q int8
"""

import base64
import http.client
import importlib
import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from octavo_server import serve_parser, serving

numpy, onnxruntime, sentence_transformers = map(
    importlib.import_module, ("numpy", "onnxruntime", "sentence_transformers")
)
Embed = Callable[[list[str]], Any]


def over_http(port: int, texts: list[str]) -> Any:
    body = {"input": texts, "encoding_format": "base64", "truncate_prompt_tokens": -1}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/embeddings", json.dumps(body), headers)
        data = json.load(connection.getresponse())["data"]
    return numpy.array([numpy.frombuffer(base64.b64decode(e["embedding"]), "<f4") for e in data])


def with_onnx(session: Any, model: Any, texts: list[str], batch_size: int) -> Any:
    encoded = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length).input_ids
    order = numpy.argsort([len(tokens) for tokens in encoded])
    vectors = []
    for start in range(0, len(texts), batch_size):
        batch = [encoded[index] for index in order[start : start + batch_size]]
        ids = numpy.zeros((len(batch), len(batch[-1])), numpy.int64)
        mask = numpy.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        vectors.extend((session.run(None, inputs)[0] * mask[..., None].astype("f4")).sum(1))
    return numpy.array(vectors)[numpy.argsort(order)]


def seconds_of(embed: Embed, texts: list[str]) -> float:
    start = time.perf_counter()
    embed(texts)
    return time.perf_counter() - start


def at_best_batch_size(embed: Callable[..., Any], texts: list[str]) -> Embed:
    # Neighbours in length, as they would be in the whole run.
    sample = sorted(texts, key=len)[len(texts) // 2 :][:64]
    embed(sample, batch_size=8)
    choices: list[Embed] = [partial(embed, batch_size=size) for size in (1, 4, 8, 32)]
    return min(choices, key=lambda choice: seconds_of(choice, sample))


def main() -> None:
    parser = serve_parser(__doc__)
    parser.add_argument("--text", type=Path, required=True, help="a passage on each line")
    parser.add_argument("--onnx", required=True)
    parser.add_argument("--passages", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    lines = arguments.text.read_text(encoding="utf-8").splitlines()
    texts = [line.strip() for line in lines if line.strip()][: arguments.passages]
    model = sentence_transformers.SentenceTransformer(arguments.serve[0], device="cpu")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(arguments.onnx, options)

    with serving(arguments.octavo, arguments.serve) as port:
        engines: dict[str, Embed] = {
            "octavo": partial(over_http, port),
            "onnxruntime": at_best_batch_size(partial(with_onnx, session, model), texts),
            "sentence-transformers": at_best_batch_size(model.encode, texts),
        }
        rounds = [
            {name: seconds_of(embed, texts) for name, embed in engines.items()}
            for _ in range(arguments.rounds)
        ]
        exact = model.encode(texts[:100])
        for name, embed in engines.items():
            speed = len(texts) / statistics.median(each[name] for each in rounds)
            cosine = model.similarity_pairwise(embed(texts[:100]), exact).min()
            print(f"{name}: {speed:.1f} passages/s, least cosine to FP32 {cosine:.4f}")


if __name__ == "__main__":
    main()
