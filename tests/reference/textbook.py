"""The neural models as a textbook writes them: every title of every sample, padded, through torch's own layers.

Each class copies its weights from the product's network, and `twins` says which parameter is which.
"""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def pad(rows, width, fill):
    out = np.full((len(rows), width), fill, np.int64)
    out[rows.rows(), rows.places()] = rows.values
    return torch.from_numpy(out)


def padded(batch, network, history=50, length=20):
    """A batch as [samples, history + candidates, words] tensors."""
    unknown = len(network.words.weight) + len(network.words.fixed) - 1
    articles = torch.cat([pad(batch.history, history, -1), pad(batch.candidates, batch.candidates.lengths[0], -1)], 1)
    real, table = articles >= 0, batch.articles
    words = pad(table.title, length, -1)[articles].where(real[..., None], -1)
    abstract = pad(table.abstract, int(table.abstract.lengths.max(initial=1)), -1)[articles].where(real[..., None], -1)
    return {
        "abstract": abstract.where(abstract >= 0, unknown),
        "abstract_mask": abstract >= 0,
        "words": words.where(words >= 0, unknown),
        "word_mask": words >= 0,
        "entities": pad(table.entities, length, 0)[articles] * (words >= 0),
        "topic": torch.from_numpy(table.topics.rows[table.topic]).long()[articles],
        "category": torch.from_numpy(table.topics.rows[table.category]).long()[articles],
        "history_mask": real[:, :history],
        "interest": pad(batch.interest.with_values(batch.keywords.rows[batch.interest.values]), 10, 0),
        "user": torch.from_numpy(batch.user).long(),
    }


def count(rows):
    return torch.arange(len(rows), device=rows.device)


def softmax(logits, mask):
    return logits.masked_fill(~mask, -1e9).softmax(-1) * mask


def weigh(weights, values):
    return (weights.unsqueeze(-2) @ values).squeeze(-2)


def dot(values, query):
    return (values @ query.unsqueeze(-1)).squeeze(-1)


def additive(layer, values, mask):
    return weigh(softmax(layer.query(layer.project(values).tanh()).squeeze(-1), mask), values)


def plain(layer):
    """A copy in which every linear layer and embedding is torch's own."""
    layer = copy.deepcopy(layer)
    for part in layer.modules():
        for kind in (nn.Linear, nn.Embedding):
            if isinstance(part, kind):
                part.__class__ = kind
    return layer.requires_grad_()


class Textbook(nn.Module):
    same = ()  # the product's plain torch layers, which are copied as they are

    def __init__(self, network):
        super().__init__()
        self.twins = []  # (the product's parameter, ours, how ours looks in the product's layout)
        trained, table = len(network.words.weight), torch.cat([network.words.weight.detach(), network.words.fixed])
        self.words = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=len(table) - 1)
        self.twins.append((network.words.weight, self.words.weight, lambda ours: ours[:trained]))
        for name in self.same:
            layer = getattr(network if hasattr(network, name) else network.encoder, name)
            setattr(self, name, plain(layer))
            pairs = zip(layer.parameters(), getattr(self, name).parameters(), strict=True)
            self.twins += [(theirs, ours, lambda ours: ours) for theirs, ours in pairs]

    def conv1d(self, *channels, **options):
        weight = torch.cat([channel.weight.detach() for channel in channels]).permute(2, 0, 1)
        layer = nn.Conv1d(weight.shape[1], weight.shape[0], weight.shape[2], **options)
        layer.weight.data, layer.bias.data = weight.contiguous(), sum(channel.bias.detach() for channel in channels)
        self.twins.append((channels[0].weight, layer.weight, lambda w: w.permute(1, 2, 0)[: len(channels[0].weight)]))
        self.twins.append((channels[0].bias, layer.bias, lambda ours: ours))
        return layer

    def phrases(self, table):
        layer = nn.Embedding.from_pretrained(F.pad(table.weight.detach(), (0, 0, 1, 0)), freeze=False, padding_idx=0)
        self.twins.append((table.weight, layer.weight, lambda ours: ours[1:]))
        return layer

    def loss(self, x):
        return loss_of(self(x))

    @staticmethod
    def convolve(layer, vectors):
        return layer(vectors.flatten(0, 1).transpose(1, 2)).transpose(1, 2).unflatten(0, vectors.shape[:2])

    @staticmethod
    def parts(values, x):
        history = x["history_mask"].shape[1]
        return values[:, :history], values[:, history:]


class Dnr(Textbook):
    same = ("w_q", "w_t", "w_sp", "w_v")

    def __init__(self, network):
        super().__init__(network)
        self.cnn = self.conv1d(network.encoder.convolution, padding=1)
        self.topics, self.keywords = self.phrases(network.topics), self.phrases(network.keywords)
        self.gamma_ge, self.gamma_sp = network.gamma_ge, network.gamma_sp

    def forward(self, x):
        t = self.convolve(self.cnn, self.words(x["words"])).relu()  # (1)
        s = self.topics(x["topic"])
        q = self.w_q(s).relu()  # (2)
        v = weigh(softmax(dot(t, self.w_t(q).tanh()), x["word_mask"]), t)  # (3), (4)
        (v_history, v_candidates), (s_history, s_candidates) = self.parts(v, x), self.parts(s, x)
        u_p = self.keywords(x["interest"]).sum(1) / (x["interest"] > 0).sum(1, keepdim=True).clamp(min=1)
        u_sp = self.w_sp(u_p)  # (5)
        u_ge = weigh(softmax(dot(s_history, self.w_v(u_p).tanh()), x["history_mask"]), v_history)  # (6), (7)
        return self.gamma_ge * dot(v_candidates, u_ge) + self.gamma_sp * dot(s_candidates, u_sp)  # (8)


class Npa(Textbook):
    same = ("users", "word_query", "news_query")

    def __init__(self, network):
        super().__init__(network)
        self.cnn = self.conv1d(network.convolution, padding=1)

    def forward(self, x):
        user, contexts = self.users(x["user"]), self.convolve(self.cnn, self.words(x["words"])).relu()
        vectors = weigh(softmax(dot(contexts, self.word_query(user)[:, None]), x["word_mask"]), contexts)
        history, candidates = self.parts(vectors, x)
        return dot(candidates, weigh(softmax(dot(history, self.news_query(user)), x["history_mask"]), history))


class Dkn(Textbook):
    same = ("entities", "align")

    def __init__(self, network):
        super().__init__(network)
        self.cnns = nn.ModuleList(map(self.conv1d, network.encoder.over_words, network.encoder.over_entities))

    def forward(self, x):
        channels = torch.cat([self.words(x["words"]), self.align(self.entities(x["entities"])).tanh()], -1)
        pooled = [
            (self.convolve(cnn, F.pad(channels, (0, 0, 0, extra))).relu() * x["word_mask"][..., None]).max(2).values
            for extra, cnn in enumerate(self.cnns)
        ]
        history, candidates = self.parts(torch.cat(pooled, -1), x)
        reader = softmax(candidates @ history.transpose(1, 2), x["history_mask"][:, None]) @ history
        return (reader * candidates).sum(-1)


class Lstur(Textbook):
    same = ("attention", "topics", "users")

    def __init__(self, network):
        super().__init__(network)
        self.cnn, self.joined = self.conv1d(network.encoder.convolution, padding=1), network.joined
        self.gru = nn.GRU(network.gru_input.in_features, network.gru_state.in_features, batch_first=True)
        given = (network.gru_input.weight, network.gru_state.weight, network.gru_input.bias, network.gru_state.bias)
        for theirs, ours in zip(given, self.gru.parameters(), strict=True):
            ours.data.copy_(theirs)
            self.twins.append((theirs, ours, lambda ours: ours))

    def forward(self, x):
        title = additive(self.attention, self.convolve(self.cnn, self.words(x["words"])).relu(), x["word_mask"])
        history, candidates = self.parts(torch.cat([title, self.topics(x["category"]), self.topics(x["topic"])], -1), x)
        user = self.users(x["user"])
        first = user.new_zeros(len(user), self.gru.hidden_size) if self.joined else user
        states = torch.cat([first[:, None], self.gru(history, first[None])[0]], 1)
        last = states[count(user), x["history_mask"].sum(1)]
        return dot(candidates, torch.cat([last, user], 1) if self.joined else last)


class Nrms(Textbook):
    same = ("over_words", "over_history")

    @staticmethod
    def attend(layer, values, mask):
        parts = layer.project(values).unflatten(-1, (3, layer.heads, layer.head_width)).unbind(2)
        allowed = values.new_zeros(mask.shape, dtype=parts[0].dtype).masked_fill(~mask, -1e9)[:, None, None]
        mixed = F.scaled_dot_product_attention(*(part.transpose(1, 2) for part in parts), attn_mask=allowed)
        return additive(layer.pool, mixed.transpose(1, 2).flatten(2), mask)

    def articles(self, x):
        titles = self.attend(self.over_words, self.words(x["words"]).flatten(0, 1), x["word_mask"].flatten(0, 1))
        return self.parts(titles.unflatten(0, x["words"].shape[:2]), x)

    def forward(self, x):
        history, candidates = self.articles(x)
        return dot(candidates, self.attend(self.over_history, history, x["history_mask"]))


class Fim(Textbook):
    same = ("norms", "first", "second", "output")

    def __init__(self, network):
        super().__init__(network)
        self.cnns = nn.ModuleList(self.conv1d(c, padding=n, dilation=n) for n, c in enumerate(network.dilated, 1))

    def forward(self, x):
        levels = [self.words(x["words"])]
        for cnn, norm in zip(self.cnns, self.norms, strict=True):
            levels.append(norm(self.convolve(cnn, levels[-1])).relu() * x["word_mask"][..., None])
        mask = x["history_mask"]
        newest_first = (mask.sum(1, keepdim=True) - 1 - count(mask.T)) % mask.shape[1]
        matches = []
        for level in levels:
            history, candidates = self.parts(level, x)
            history = history[count(mask)[:, None], newest_first]
            matches.append(torch.einsum("bcid,bhjd->bchij", candidates, history) / level.shape[-1] ** 0.5)
        cube = torch.stack(matches, 2).flatten(0, 1)
        for layer in (self.first, self.second):
            cube = F.max_pool3d(layer(cube).relu(), 3, ceil_mode=True)
        return self.output(cube.flatten(1)).view(len(mask), -1)


class Naml(Textbook):
    same = ("over_words", "topics", "topic_views", "over_views", "over_history")

    def __init__(self, network):
        super().__init__(network)
        self.cnns = nn.ModuleList(self.conv1d(layer, padding=1) for layer in network.encoder.convolutions)

    def forward(self, x):
        texts = ((x["words"], x["word_mask"]), (x["abstract"], x["abstract_mask"]))
        views = [
            additive(attention, self.convolve(cnn, self.words(words)).relu(), mask)
            for (words, mask), cnn, attention in zip(texts, self.cnns, self.over_words, strict=True)
        ]
        views += [
            view(self.topics(x[key])).relu() for view, key in zip(self.topic_views, ("category", "topic"), strict=True)
        ]
        always = torch.ones_like(x["topic"], dtype=torch.bool)
        present = torch.stack([always, x["abstract_mask"].any(-1), always, always], -1)
        history, candidates = self.parts(additive(self.over_views, torch.stack(views, 2), present), x)
        return dot(candidates, additive(self.over_history, history, x["history_mask"]))


class Miner(Nrms):
    same = ("over_words", "project", "codes", "target")

    def __init__(self, network):
        super().__init__(network)
        self.topics = self.phrases(network.topics)
        self.topic_weight, self.disagreement = network.topic_weight, network.disagreement

    def scores_and_interests(self, x):
        history, candidates = self.articles(x)
        read, shown = self.parts(self.topics(x["topic"]), x)
        likeness = F.cosine_similarity(shown[:, :, None], read[:, None], -1, 1e-6)  # [samples, candidates, history]
        logits = self.codes(self.project(history).tanh()).mT[:, None] + self.topic_weight * likeness[:, :, None]
        interests = softmax(logits, x["history_mask"][:, None, None]) @ history[:, None]
        weights = dot(F.gelu(self.target(interests)), candidates).softmax(-1)
        return (weights * dot(interests, candidates)).sum(-1), interests

    def forward(self, x):
        return self.scores_and_interests(x)[0]

    def loss(self, x):
        scores, interests = self.scores_and_interests(x)
        own = F.normalize(interests[:, 0], dim=-1, eps=1e-6)
        return loss_of(scores) + self.disagreement * (own @ own.mT).mean()


class Caum(Nrms):
    same = (
        *("over_words", "click_keys", "candidate_keys", "candidate_cnn"),
        *("merge", "click_query", "candidate_query", "attention"),
    )

    def __init__(self, network):
        super().__init__(network)
        self.cnn, self.heads = self.conv1d(network.click_cnn, padding=1), network.heads

    def forward(self, x):
        history, candidates = self.articles(x)
        mask = x["history_mask"].repeat_interleave(candidates.shape[1], 0)
        history = history.repeat_interleave(candidates.shape[1], 0) * mask[..., None]
        candidate = candidates.flatten(0, 1)[:, None].expand_as(history)

        def over_both(first, second, clicks):
            return F.linear(torch.cat([clicks, candidate], -1), torch.cat([first.weight, second.weight], 1), first.bias)

        keys = over_both(self.click_keys, self.candidate_keys, history).unflatten(-1, (3, -1, self.heads))
        allowed = keys.new_zeros(mask.shape).masked_fill(~mask, -1e9)[:, None, None]
        mixed = F.scaled_dot_product_attention(*keys.permute(2, 0, 4, 1, 3).contiguous(), attn_mask=allowed)
        local = self.cnn(history.mT).mT + self.candidate_cnn(candidate)
        clicks = self.merge(torch.cat([local, mixed.permute(0, 2, 3, 1).flatten(2)], -1))
        hidden = over_both(self.click_query, self.candidate_query, clicks).tanh()
        weights = softmax(self.attention.query(self.attention.project(hidden).tanh()).squeeze(-1), mask)
        return (weigh(weights, clicks) * candidate[:, 0]).sum(-1).view(candidates.shape[:2])


class Fastformer(Nrms):
    same = ("block", "over_history")

    def __init__(self, network):
        super().__init__(network)
        self.over_words = self.block

    @staticmethod
    def attend(layer, values, mask):
        def summary(rows, logits):
            weights = softmax(layer.scale * logits(rows).mT, mask[:, None])  # [sequences, heads, length]
            return weigh(weights, rows.unflatten(-1, (-1, layer.heads)).permute(0, 3, 1, 2)).mT.flatten(1)[:, None]

        queries = layer.query(values)
        keys = layer.key(values) * summary(queries, layer.query_logits)
        return additive(layer.pool, layer.transform(queries * summary(keys, layer.key_logits)) + queries, mask)


TEXTBOOKS = {kind.__name__.lower(): kind for kind in (Dnr, Npa, Dkn, Lstur, Nrms, Fim, Naml, Miner, Caum, Fastformer)}


def loss_of(scores):
    """Equation 9, as a mean over the batch."""
    return F.cross_entropy(scores, torch.zeros(len(scores), dtype=torch.long, device=scores.device))
