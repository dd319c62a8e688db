"""Trains a small transformer on scikit-learn's digits, and runs it as a B200 would.

Usage: python digits.py
"""

from typing import Any

import mixprec.torch
import torch
from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from torch import nn

AUTOCAST = {"autocast": {"cuda": {"enabled": True, "dtype": "bfloat16"}}}
POLICIES: dict[str, dict[str, Any]] = {
    "float32": {},
    "tf32": {"fp32_precision": "tf32"},
    "bfloat16": AUTOCAST,
    **{recipe: {**AUTOCAST, "recipe": recipe} for recipe in ("fp8", "mxfp8", "nvfp4")},
}


class Classifier(nn.Module):
    """Reads an 8 x 8 image as eight tokens, one for each row."""

    def __init__(self, width: int = 64, depth: int = 3) -> None:
        super().__init__()
        self.embed = nn.Linear(8, width)
        self.position = nn.Parameter(torch.randn(8, width) / 2)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, 4, 2 * width, 0, batch_first=True, norm_first=True
                )
                for _ in range(depth)
            )
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        tokens = self.layers(self.embed(images) + self.position)
        logits: torch.Tensor = self.head(self.norm(tokens).mean(1))
        return logits


def train(epochs: int = 15) -> tuple[Classifier, torch.Tensor, torch.Tensor]:
    """Gives the model, and 512 images with their labels that it has not seen."""
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.images))
    images, labels = (
        torch.tensor(digits.images).float()[order] / 16,
        torch.tensor(digits.target)[order],
    )
    model = Classifier()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=epochs * 20)
    for _ in range(epochs):
        for batch in (512 + torch.randperm(len(images) - 512)).chunk(20):
            optimizer.zero_grad()
            torch.autograd.backward(
                nn.functional.cross_entropy(model(images[batch]), labels[batch])
            )
            optimizer.step()
            schedule.step()
    return model.eval(), images[:512], labels[:512]


@torch.no_grad()
def compare(
    model: nn.Module, images: torch.Tensor, labels: torch.Tensor
) -> dict[str, tuple[float, float]]:
    """For each policy: the accuracy, and the logits' relative error against PyTorch's float32."""
    exact, results = model(images), {}
    for name, policy in POLICIES.items():
        with mixprec.torch.apply(model, policy, simulate="sm_100"):
            logits = model(images).float()
        accuracy = (logits.argmax(1) == labels).float().mean()
        results[name] = float(accuracy), float((logits - exact).norm() / exact.norm())
    return results


if __name__ == "__main__":
    print(f"{'policy':10}{'accuracy':>9}{'error':>10}")
    for name, (accuracy, error) in compare(*train()).items():
        print(f"{name:10}{accuracy:9.1%}{error:10.1e}")
