"""Qwen3.5's multi-token prediction head, which Transformers drops, from its formula."""

from support.logits import float32_model
from support.model_files import edit_tensors, stored_tensors
from support.tiny import make_tiny

VOCAB_SIZE = 300


class WithDraftHead:
    """Writes a tiny model with `mtp.*` tensors. Their layer and norm run as a second model."""

    def __init__(self, root, family, layers):
        import torch

        self.folder = make_tiny(
            root / "main", family, vocab_size=VOCAB_SIZE, num_hidden_layers=layers
        )
        one_layer = dict(num_hidden_layers=1, layer_types=["full_attention"], vocab_size=VOCAB_SIZE)
        layer = make_tiny(root / "layer", family + "_text", tokenizer=False, **one_layer)
        self.main, self.layer = float32_model(self.folder), float32_model(layer).model

        random = torch.Generator().manual_seed(1)
        self.fc = torch.randn(128, 256, generator=random) / 16
        self.gains = {
            name: torch.rand(128, generator=random) - 0.5 for name in ("embedding", "hidden")
        }
        with edit_tensors(self.folder / "model.safetensors") as tensors:
            tensors["mtp.fc.weight"] = self.fc
            tensors |= {f"mtp.pre_fc_norm_{name}.weight": w for name, w in self.gains.items()}
            for name, tensor in stored_tensors(layer).items():
                if "embed_tokens" not in name and "lm_head" not in name:
                    tensors[
                        "mtp." + name.removeprefix("model.").removeprefix("language_model.")
                    ] = tensor

    def outputs(self, tokens):
        """The model's own, after its final norm."""
        import torch

        with torch.no_grad():
            return self.main.model.language_model(torch.tensor([tokens])).last_hidden_state[0]

    def step(self, outputs, next_tokens):
        """The head's outputs and logits, with a row for each position."""
        import torch

        def norm(values, name):
            return torch.rms_norm(values, (128,), 1 + self.gains[name], 1e-6)

        with torch.no_grad():
            embedded = self.main.get_input_embeddings()(torch.tensor(next_tokens))
            joint = torch.cat([norm(embedded, "embedding"), norm(outputs, "hidden")], -1)
            own = self.layer(inputs_embeds=(joint @ self.fc.T)[None]).last_hidden_state[0]
            return own, self.main.lm_head(own).numpy()
