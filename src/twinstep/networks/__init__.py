"""The GAN's networks and losses."""
