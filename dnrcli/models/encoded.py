"""A base class for models that turn each article's text into one vector, with an encoder that they do not train."""

from dataclasses import replace

from dnrcli.core.past import Past
from dnrcli.models.base import Recommender
from dnrcli.text.articles import ArticleEncoder
from dnrcli.text.sentences import SentenceEncoder


class EncodedRecommender(Recommender):
    """A recommender with a fixed encoder of articles.

    A subclass's settings must have `encoder`, which is a name or None, and `history`, a number of clicks.
    """

    encoder: ArticleEncoder

    def _encoder_for(self, past: Past) -> ArticleEncoder:
        corpus = self.corpus(past)  # the news table, with the word vectors of its text
        # The word vectors are passed as a function, because they are slow to make and only some encoders need them.
        return ArticleEncoder.choose(
            self.settings.encoder, corpus.news, lambda: corpus.word_vectors, self.options.device
        )

    def sentence_encoder(self) -> SentenceEncoder | None:
        """The pretrained sentence model inside the encoder. None if it has none, as with word vectors."""
        return self.encoder.sentences

    def prepare(self, past: Past) -> None:
        """Encode the articles that training will need, only to fill the encoder's cache on disk.

        `past` is a dataset's impressions, with its catalogue of articles.
        """
        encode = self._encoder_for(past)
        articles = past.named_articles(newest=self.settings.history)  # candidates, and the newest clicks of histories
        encode(past.catalogue.news[articles])

    def settle_encoder(self, train: Past) -> None:
        """Choose the encoder, and write its name into the settings. The stored model then always uses the same one."""
        self.encoder = self._encoder_for(train)
        self.settings = replace(self.settings, encoder=self.encoder.name)
