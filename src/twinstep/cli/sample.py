"""`twinstep-sample`: images from a stored run."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from twinstep.checks import whole
from twinstep.cli.options import add_trust
from twinstep.training.errors import reported

_MOST_IN_GRID = 4096


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "twinstep-sample",
        description="Write images from a stored run. Image number i of a seed is always the same.",
    )
    parser.add_argument("run", metavar="RUN", help="the run's folder, or one of its checkpoints")
    parser.add_argument("--count", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--single", action="store_true", help="a file for each image, not a grid")
    parser.add_argument("--iterate", help="z, x or average; by default the one that the run scored")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default RUN/samples")
    parser.add_argument(
        "--label", type=int, help="the class of every image; by default each in turn"
    )
    add_trust(parser)
    options = parser.parse_args(arguments)
    with reported():
        count, seed = whole("--count", options.count), whole("--seed", options.seed, 0)
        if count > _MOST_IN_GRID and not options.single:
            raise ValueError(f"a grid holds at most {_MOST_IN_GRID} images; add --single")
        from twinstep.gan.pictures import as_picture, grid
        from twinstep.sampling import generator_in, locate, scored_iterate
        from twinstep.storage.checkpoints import load_checkpoint

        folder, file = locate(options.run)
        checkpoint, label = load_checkpoint(file), options.label
        sampler = generator_in(checkpoint, options.iterate, options.trust)
        name = f"step{checkpoint['iteration']}-{options.iterate or scored_iterate(checkpoint)}"
        name += f"-seed{seed}" + f"-label{label}" * (label is not None)
        first = sampler.images(0, 1 if options.single else count, seed, label)
        out = options.out or folder / "samples"
        out.mkdir(parents=True, exist_ok=True)
        if options.single:
            for i in range(count):
                image = sampler.images(i, i + 1, seed, label)[0]
                as_picture(image).save(out / f"{name}-{i:06d}.png")
            print(f"{count} images in {out}")
        else:
            grid(first, classes=sampler.classes).save(path := out / f"{name}-grid{count}.png")
            print(path)


if __name__ == "__main__":
    main()
