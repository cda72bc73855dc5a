"""The learning rate of each step."""

from ptb.config import Config


def learning_rate(config: Config, step: int, steps_per_epoch: int) -> float:
    """Steps count from 0."""
    epoch = step // steps_per_epoch + 1
    rate = config.learning_rate * config.lr_decay ** max(epoch - config.max_epoch, 0)
    if config.warmup_steps:
        rate *= min(1, (step + 1) / config.warmup_steps)
    if config.cooldown:
        share_left = 1 - step / (config.max_max_epoch * steps_per_epoch)
        rate *= min(1, share_left / config.cooldown)
    return rate
