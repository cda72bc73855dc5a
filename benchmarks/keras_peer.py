"""The same model on Keras's `fit`, with stateful LSTM layers."""

import keras
import numpy as np
from keras import layers

from benchmarks.meter import Meter


def train(meter: Meter) -> None:
    job, config = meter.job, meter.job["config"]
    batch, steps, hidden = config["batch_size"], config["num_steps"], config["hidden_size"]
    if "bfloat16" in job["mode"]:
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
    drop = 1 - config["keep_prob"]
    stack = [layers.Embedding(job["vocab_size"], hidden), layers.Dropout(drop)]
    for _ in range(config["num_layers"]):
        stack += [layers.LSTM(hidden, return_sequences=True, stateful=True), layers.Dropout(drop)]
    inputs = keras.Input(batch_shape=(batch, steps), dtype="int32")
    model = keras.Sequential([inputs, *stack, layers.Dense(job["vocab_size"])])
    # Keras takes the mean over tokens, so the rate and the norm are scaled to match.
    rate, norm = config["learning_rate"] * steps, config["max_grad_norm"] / steps
    model.compile(
        keras.optimizers.SGD(rate, global_clipnorm=norm),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        jit_compile="XLA" in job["mode"],
    )

    ids = np.load(job["ids"])
    rows = ids[: len(ids) // batch * batch].reshape(batch, -1)
    windows = (rows.shape[1] - 1) // steps
    x, y = (np.vstack(np.hsplit(rows[:, k : k + windows * steps], windows)) for k in (0, 1))

    class Count(keras.callbacks.Callback):
        def on_train_batch_end(self, *_: object, **__: object) -> None:
            meter.did(batch * steps)

    model.fit(x, y, batch_size=batch, shuffle=False, verbose=0, callbacks=[Count()])


if __name__ == "__main__":
    train(Meter())
