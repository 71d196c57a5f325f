# octavo serve --config examples/ask_manual/serve.yaml
quantization: int8
models:
  - model: HuggingFaceTB/SmolLM2-360M-Instruct
    served-model-name: chat
  - model: sentence-transformers/all-MiniLM-L6-v2
    served-model-name: embed
  - model: cross-encoder/ms-marco-MiniLM-L6-v2
    served-model-name: rerank
