"""TCIC from the paper's equations: float64, one unpadded image at a time, loops throughout."""

import numpy as np

from input_pipeline.text.vocabulary import END, PAD, START


def log_softmax(x):
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def smoothed_nll(logits, targets, smoothing):
    log_p = log_softmax(logits)
    return -sum(
        (1 - smoothing) * row[target] + smoothing * row.mean()
        for row, target in zip(log_p, targets, strict=True)
    )


class Reference:
    def __init__(self, weights, config):
        self.w = {name: np.asarray(array, float) for name, array in weights.items()}
        self.config = config

    def linear(self, name, x):
        return x @ self.w[f"{name}.kernel"] + self.w.get(f"{name}.bias", 0)

    def norm(self, name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * self.w[f"{name}.scale"] + self.w[f"{name}.bias"]

    def embed(self, table, index):
        return self.w[f"{table}.embedding"][index] * np.sqrt(self.config.width)

    def group(self, name):
        return self.w[f"groups.{name}"] if self.config.group_embeddings else 0

    def word(self, token, position):
        half = self.config.width // 2
        angles = [position / 10_000 ** (i / half) for i in range(half)]
        return self.embed("words", token) + np.r_[np.sin(angles), np.cos(angles)]

    def attend(self, name, x, source, mask=0):  # Eq. 5 to 7, then the residual and norm
        split = [
            np.split(self.linear(f"{name}.{part}", y), self.config.heads, axis=1)
            for part, y in (("query", x), ("key", source), ("value", source))
        ]
        heads = [
            np.exp(log_softmax(mask + q @ k.T / np.sqrt(q.shape[1]))) @ v
            for q, k, v in zip(*split, strict=True)
        ]
        return self.norm(f"{name}.norm", x + self.linear(f"{name}.output", np.hstack(heads)))

    def feed_forward(self, name, x):
        hidden = np.maximum(self.linear(f"{name}.expand", x), 0)
        return self.norm(f"{name}.norm", x + self.linear(f"{name}.contract", hidden))

    def encoder(self, nodes, mask=0):  # Eq. 8
        themes = [self.embed("themes", i) + self.group("theme") for i in range(self.config.themes)]
        x = self.norm("encoder_norm", np.array(themes + nodes))
        for layer in range(self.config.encoder_layers):
            x = self.attend(f"encoder.{layer}.attention", x, x, mask)
            x = self.feed_forward(f"encoder.{layer}.feed_forward", x)
        return x

    def mask(self, regions, triplets):
        first_object, first_relation = self.config.themes, self.config.themes + regions
        mask = np.zeros((first_relation + len(triplets),) * 2)
        for j, (subject, _, target) in enumerate(triplets):
            for i in range(regions):
                if self.config.graph_mask == "subject" and i != subject:
                    mask[first_object + i, first_relation + j] = -np.inf
                if self.config.graph_mask == "incident" and i not in (subject, target):
                    mask[first_object + i, first_relation + j] = -np.inf
                    mask[first_relation + j, first_object + i] = -np.inf
            for other in range(len(triplets)):
                if self.config.graph_mask == "incident" and other != j:
                    mask[first_relation + j, first_relation + other] = -np.inf
        return mask

    def encode_image(self, image):  # Eq. 3 and 4
        objects = []
        for i in np.flatnonzero(image.region_mask):
            x1, y1, x2, y2 = image.boxes[i].astype(float)
            node = self.linear(
                "objects", np.r_[image.features[i], x1, y1, x2, y2, (y2 - y1) * (x2 - x1)]
            )
            objects.append(
                node + (self.embed("labels", image.labels[i]) if self.config.label_count else 0)
            )
        triplets = image.relations[image.relation_mask] if self.config.predicate_count else []
        nodes = [node + self.group("object") for node in objects]
        for subject, predicate, target in triplets:
            node = self.embed("predicates", predicate) + self.group("relation")
            if self.config.relation_ends:
                node = node + self.linear("relation_ends", np.r_[objects[subject], objects[target]])
            nodes.append(node)
        return self.encoder(nodes, self.mask(len(objects), triplets))

    def encode_caption(self, caption):  # Eq. 9, 10 and 12
        words = [self.word(t, i) + self.group("word") for i, t in enumerate(caption) if t != END]
        return self.encoder(words)[: self.config.themes]

    def decode(self, memory, caption):  # Eq. 11 and 13
        x = np.array([self.word(token, i) for i, token in enumerate([START, *caption[:-1]])])
        x = self.norm("decoder_norm", x)
        future = np.triu(np.full((len(x), len(x)), -np.inf), 1)
        bias = np.zeros(len(memory))
        if self.config.balance_themes:
            bias[: self.config.themes] = np.log(1 / self.config.themes)
        for layer in range(self.config.decoder_layers):
            x = self.attend(f"decoder.{layer}.self_attention", x, x, future)
            x = self.attend(f"decoder.{layer}.cross_attention", x, memory, bias)
            x = self.feed_forward(f"decoder.{layer}.feed_forward", x)
        return self.linear("output", x)

    def logits(self, image, caption):
        return self.decode(self.encode_image(image), caption)

    def loss(self, image, caption, objective):  # Eq. 14
        assert PAD not in caption
        seen, smoothing = self.encode_image(image), objective.label_smoothing
        loss = smoothed_nll(self.decode(seen, caption), caption, smoothing)
        if not self.config.themes:
            return loss
        read = self.encode_caption(caption)
        reconstruction = smoothed_nll(self.decode(read, caption), caption, smoothing)
        alignment = np.mean(
            [
                np.sum((a / np.linalg.norm(a) - b / np.linalg.norm(b)) ** 2)
                for a, b in zip(seen[: self.config.themes], read, strict=True)
            ]
        )
        return (
            loss
            + objective.reconstruction_weight * reconstruction
            + objective.alignment_weight * alignment
        )
