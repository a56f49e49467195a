"""SFA from the paper's equations: float64, one unpadded image at a time, loops throughout."""

import numpy as np

from input_pipeline.text.vocabulary import START
from tests.models.tcic_in_numpy import log_softmax, smoothed_nll


def lstm(x, hidden, cell, matrix, bias):  # Eq. 2 to 7
    i, f, o, g = np.split(np.r_[x, hidden] @ matrix + bias, 4)
    cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    return np.tanh(cell) / (1 + np.exp(-o)), cell


class Reference:
    def __init__(self, weights, config):
        self.w = {name: np.asarray(array, float) for name, array in weights.items()}
        self.config = config

    def attend(self, name, items, query):  # Eq. 17 to 19
        key, bias, score = (self.w[f"{name}.{p}"] for p in ("key.kernel", "key.bias", "score"))
        scores = np.array([score @ np.tanh(item @ key + bias + query) for item in items])
        return np.exp(log_softmax(scores)) @ np.array(items)

    def heads(self, image, caption):
        w, config = self.w, self.config
        regions = image.features[image.region_mask].astype(float)
        if config.region_length:
            regions *= config.region_length / np.sqrt(regions.shape[1])
        if config.project_regions:
            regions = np.maximum(regions @ w["regions.kernel"] + w["regions.bias"], 0)
        scene = image.scenes.astype(float) ** (1 / config.scene_temperature)
        scene /= scene.sum()
        items = [
            image.concept_scores[k] * w["concepts.embedding"][image.concepts[k]]
            for k in range(config.concepts)
        ]
        if config.scenes == "attended":
            top = np.argsort(-scene)[: config.attended_scenes]
            items += [scene[k] * w["scenes.embedding"][k] for k in top]
        if config.scenes == "factored":  # Eq. 15 and 16, with the matrix built
            u, v = (w[f"factored_query.{name}.kernel"].T for name in ("from_scenes", "to_scenes"))
            scale = np.mean(scene**2) ** -0.5 if config.unit_scenes else 1
            w_h = u @ np.diag(scale * scene) @ v
        else:
            w_h = w["query.kernel"].T
        mean = regions[0] if config.first_as_mean else regions.mean(0)
        mean = mean if config.mean_feature else []
        parts = ["first_from_word", *["first_from_mean"] * config.mean_feature, "first"]
        first_matrix = np.vstack([w[f"{part}.kernel"] for part in parts])

        h1 = m1 = h2 = m2 = np.zeros(config.hidden_size)
        states = []
        for previous in [START, *caption[:-1]]:
            x1 = np.r_[w["words.embedding"][previous], mean, h2]  # Eq. 8
            h1, m1 = lstm(x1, h1, m1, first_matrix, w["first_from_word.bias"])
            context = self.attend("region_attention", regions, w_h @ h1)
            if items:  # Eq. 23
                context = np.r_[context, self.attend("semantic_attention", items, w_h @ h1)]
            h2, m2 = lstm(np.r_[context, h1], h2, m2, w["second.kernel"], w["second.bias"])
            states.append((h1, h2))
        return np.swapaxes(states, 0, 1) @ w["output.kernel"] + w["output.bias"]  # Eq. 10 and 13

    def logits(self, image, caption):
        return self.heads(image, caption)[1]

    def loss(self, image, caption, objective):  # Eq. 25
        first, second = (
            smoothed_nll(logits, caption, objective.label_smoothing)
            for logits in self.heads(image, caption)
        )
        return objective.first_head_weight * first + (1 - objective.first_head_weight) * second
