"""SFA sized for Flickr8k and a CPU."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config()
    config.data.loader = "auto"
    config.data.update(max_words=16, buckets=1)
    config.model.update(hidden_size=256, embedding_size=128, attention_size=96, concepts=10)
    config.model.update(mean_feature=True, scene_temperature=2.0, dropout=0.3)
    config.loss.label_smoothing = 0.1
    config.xe.update(epochs=8, batch_size=20, learning_rate=4e-3, schedule="linear", warmup=0.03)
    config.xe.update(beta2=0.98, weight_decay=0.1, clip_norm=1.0, average=0.1)
    config.rl.update(epochs=4, batch_size=20, learning_rate=5e-4, schedule="linear", warmup=0.03)
    config.rl.update(beta2=0.98, clip_norm=1.0, average=0.1, baseline="leave_one_out")
    config.rl.update(samples=8, temperature=0.5, advantage="standardised")
    config.decode.update(beam_size=3, length_penalty=0.7, batch_size=16, no_repeat_ngram_size=0)
    return config
