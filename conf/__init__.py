"""The configs, as a package so that wheels carry them."""
