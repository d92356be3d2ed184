"""All of a GAN but its LightningModule: networks, losses, the sampler, scores and fast paths."""
