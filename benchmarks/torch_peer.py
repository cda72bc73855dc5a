"""The same model and arithmetic on PyTorch's `nn.LSTM` or `nn.GRU`."""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_sequence

from benchmarks.meter import Meter


class Model(nn.Module):
    def __init__(self, config: dict, vocab_size: int) -> None:
        super().__init__()
        hidden, layers, drop = config["hidden_size"], config["num_layers"], 1 - config["keep_prob"]
        self.embedding = nn.Embedding(vocab_size, hidden, sparse=True)
        cell = nn.GRU if config["cell"] == "gru" else nn.LSTM
        self.lstm = cell(hidden, hidden, layers, dropout=drop if layers > 1 else 0)
        self.dense = nn.Linear(hidden, vocab_size)
        self.drop = nn.Dropout(drop)
        for weight in self.parameters():
            nn.init.uniform_(weight, -config["init_scale"], config["init_scale"])

    def losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logits = self.dense(self.drop(outputs)).flatten(end_dim=-2)
        return cross_entropy(logits, targets.flatten(), reduction="none")


def train(meter: Meter, model: Model) -> None:
    config, mode = meter.job["config"], meter.job["mode"]
    batch, steps, half = config["batch_size"], config["num_steps"], "bfloat16" in mode
    if half and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        torch.backends.mkldnn.enabled = False  # its LSTM raises an error on such a processor
    ids = torch.from_numpy(np.load(meter.job["ids"])).long()
    columns = ids[: len(ids) // batch * batch].view(batch, -1).T.contiguous()
    losses = torch.compile(model.losses) if "compiled" in mode else model.losses
    weights, state = list(model.parameters()), None
    for start in itertools.cycle(range(0, len(columns) - steps, steps)):
        window = columns[start : start + steps + 1]
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            outputs, state = model.lstm(model.drop(model.embedding(window[:-1])), state)
            cost = losses(outputs, window[1:]).sum() / batch
        state = state.detach() if torch.is_tensor(state) else tuple(x.detach() for x in state)
        gradients = torch.autograd.grad(cost, weights)
        norm = nn.utils.get_total_norm([g._values() if g.is_sparse else g for g in gradients])
        rate = config["learning_rate"] * min(1, config["max_grad_norm"] / norm.item())
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.add_(gradient, alpha=-rate)
        meter.did(batch * steps)


@torch.inference_mode()
def use(meter: Meter, model: Model) -> None:
    job, model = meter.job, model.eval()
    ids = {word: n for n, word in enumerate(Path(job["run"], "vocab.txt").read_text().split())}
    lines = Path(job["text"]).read_text().splitlines()

    def encode(text: str) -> torch.Tensor:
        return torch.tensor([ids[word] for word in text.split()])

    def evaluate() -> int:
        stream, state, total = encode(" <eos> ".join([*lines, ""])), None, 0.0
        for inputs, targets in zip(stream[:-1].split(500), stream[1:].split(500), strict=True):
            outputs, state = model.lstm(model.embedding(inputs[:, None]), state)
            total += model.losses(outputs, targets).sum().item()
        return len(stream) - 1

    def score() -> int:
        sentences = sorted((encode(f"<eos> {line} <eos>") for line in lines), key=len, reverse=True)
        for start in range(0, len(sentences), 32):
            group = sentences[start : start + 32]
            inputs = pack_sequence([model.embedding(sentence[:-1]) for sentence in group])
            targets = pack_sequence([sentence[1:] for sentence in group])
            model.losses(model.lstm(inputs)[0].data, targets.data).tolist()
        return sum(len(sentence) - 1 for sentence in sentences)

    def score_one(line: str) -> int:
        sentence = encode(f"<eos> {line} <eos>")
        outputs, _ = model.lstm(model.embedding(sentence[:-1, None]))
        return len(model.losses(outputs, sentence[1:]).tolist())

    def generate(samples: int, words: int) -> int:
        word, state = encode("<eos>").repeat(1, samples), None
        with torch.backends.mkldnn.flags(enabled=False):  # it would repack the weights every word
            for _ in range(words):
                output, state = model.lstm(model.embedding(word), state)
                word = torch.multinomial(model.dense(output[0]).softmax(1), 1).T
        return samples * words

    beam = [torch.zeros(2, model.lstm.num_layers, 10, model.lstm.hidden_size)]

    def beam_step() -> int:
        with torch.backends.mkldnn.flags(enabled=False):
            output, state = model.lstm(model.embedding(torch.arange(10)[None]), tuple(beam.pop()))
        model.dense(output[0]).log_softmax(1).numpy()
        beam.append([part.flip(1) for part in state])
        return 10

    work = {
        "evaluate": evaluate,
        "score": score,
        "score one": lambda: sum(map(score_one, lines[:20])),
        "generate": lambda: generate(1, 200),
        "generate 100": lambda: generate(100, 20),
        "beam step": beam_step,
    }[job["work"]]
    if job["mode"] == "once":
        work()
        sys.exit()
    while True:
        meter.did(work())


if __name__ == "__main__":
    meter = Meter()
    model = Model(meter.job["config"], meter.job["vocab_size"])
    (train if meter.job["work"] == "train" else use)(meter, model)
