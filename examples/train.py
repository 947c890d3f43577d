"""Train a small PyTorch model whose activation is a kernel. Opsmith derives its gradient."""

import torch

import opsmith


@opsmith.kernel
def snake(x, frequency):
    """x + sin(ax)^2 / a, with a frequency a for each column."""
    y = output_tensor(x.shape, x.dtype)
    for row, column in grid(x.shape):
        wave = sin(frequency[column] * x[row, column])
        y[row, column] = x[row, column] + wave * wave / frequency[column]
    return y


class Model(torch.nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.first, self.last = torch.nn.Linear(1, width), torch.nn.Linear(width, 1)
        self.frequency = torch.nn.Parameter(torch.full((width,), 2.0))

    def forward(self, x):
        return self.last(snake(self.first(x), self.frequency))


def train(steps=300):
    """Fit a wave, and give the loss at each step."""
    torch.manual_seed(0)
    x = torch.linspace(-3, 3, 256)[:, None]
    target, model, losses = torch.sin(3 * x), Model(), []
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


if __name__ == "__main__":
    for step, loss in list(enumerate(train(), 1))[49::50]:
        print(f"step {step}: loss {loss:.5f}")
