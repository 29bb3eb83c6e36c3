"""What models that describe each article by one frozen vector have in common."""

from dataclasses import replace

from dnrcli.core.past import Past
from dnrcli.models.base import Recommender
from dnrcli.text.articles import ArticleEncoder
from dnrcli.text.sentences import SentenceEncoder


class EncodedRecommender(Recommender):
    """Its settings have `encoder` and `history`."""

    encoder: ArticleEncoder

    def _encoder_for(self, past: Past) -> ArticleEncoder:
        corpus = self.corpus(past)
        return ArticleEncoder.choose(
            self.settings.encoder, corpus.news, lambda: corpus.word_vectors, self.options.device
        )

    def sentence_encoder(self) -> SentenceEncoder | None:
        return self.encoder.sentences

    def prepare(self, past: Past) -> None:
        self._encoder_for(past)(past.catalogue.news[past.named_articles(self.settings.history)])

    def settle_encoder(self, train: Past) -> None:
        """Choose it, and name it in the settings, so that the stored model keeps it."""
        self.encoder = self._encoder_for(train)
        self.settings = replace(self.settings, encoder=self.encoder.name)
