"""A training loop with a common leak: validation keeps each loss, and with it the loss's graph."""

# The linters' environment has no PyTorch.
# mypy: disable-error-code="import-not-found"
import torch
from torch import nn


class Trainer:
    def __init__(self) -> None:
        self.model = nn.Sequential(nn.Linear(1024, 4096), nn.ReLU(), nn.Linear(4096, 10)).cuda()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9)
        self.val_losses: list[torch.Tensor] = []

    def loss(self) -> torch.Tensor:
        batch = torch.randn(1024, 1024, device="cuda")
        outputs: torch.Tensor = self.model(batch)
        return outputs.square().mean()

    def train(self) -> None:
        self.optimizer.zero_grad()
        self.loss().backward()
        self.optimizer.step()

    def validate(self) -> None:
        self.val_losses.append(self.loss())


trainer = Trainer()
for _ in range(100):
    trainer.train()
    trainer.validate()
