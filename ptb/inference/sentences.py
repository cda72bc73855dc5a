"""Scoring many sentences at once, each as if it were alone."""

import math
from dataclasses import dataclass

from ptb.inference.scorer import Scorer
from ptb.perplexity import perplexity
from ptb.reader.vocabulary import EOS, UNK, Vocabulary


@dataclass(frozen=True)
class SentenceScore:
    """The lists have an entry for each token, the final `<eos>` included. Logs are natural."""

    text: str
    tokens: list[str]  # as the model read them, so `<unk>` for a word that it lacks
    log_probabilities: list[float]
    is_oov: list[bool]

    @property
    def log_probability(self) -> float:
        return sum(self.log_probabilities)

    @property
    def oov(self) -> int:
        return sum(self.is_oov)

    @property
    def perplexity(self) -> float:
        return perplexity(-self.log_probability, len(self.tokens))

    @property
    def surprisals(self) -> list[float]:
        """In bits."""
        return [abs(value) / math.log(2) for value in self.log_probabilities]


def score_sentences(
    scorer: Scorer, vocabulary: Vocabulary, texts: list[str], sentences: list[list[str]]
) -> list[SentenceScore]:
    sequences = [vocabulary.encode([EOS, *words, EOS]) for words in sentences]
    scores = []
    for text, words, losses in zip(texts, sentences, scorer.sequences(sequences), strict=True):
        is_oov = [word not in vocabulary.ids for word in words]
        tokens = [UNK if oov else word for word, oov in zip(words, is_oov, strict=True)]
        scores.append(SentenceScore(text, [*tokens, EOS], (-losses).tolist(), [*is_oov, False]))
    return scores
