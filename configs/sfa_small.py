"""SFA for a few hundred or thousand images, with as little as one caption each."""

from ml_collections import ConfigDict

import sfa_jax


def get_config() -> ConfigDict:
    config = sfa_jax.get_config()
    config.update(patience=4, min_epoch_steps=16, word_vectors=True, matmul_precision="bfloat16")
    config.data.update(max_words=None, buckets=1, regions_per_image=28)
    config.model.update(hidden_size=192, embedding_size=96, attention_size=64, concepts=10)
    config.model.update(mean_feature=True, scene_temperature=2.0, dropout=0.5)
    config.model.update(standardise_features=True, word_prior=256)
    config.model.region_length = 0.2 * 768**0.5  # a fifth of SigLIP's
    config.loss.label_smoothing = 0.1
    config.xe.update(epochs=20, batch_size=32, learning_rate=5e-3, schedule="linear", warmup=0.05)
    config.xe.update(beta2=0.98, weight_decay=0.1, clip_norm=1.0, average=0.1)
    config.rl.update(epochs=4, batch_size=32, learning_rate=3e-4, schedule="linear")
    config.rl.update(beta2=0.98, clip_norm=1.0, average=0.1, baseline="leave_one_out")
    config.rl.update(samples=8, temperature=0.5, advantage="standardised")
    config.decode.update(beam_size=3, length_penalty=0.7)
    config.decode.as_written = True
    return config
