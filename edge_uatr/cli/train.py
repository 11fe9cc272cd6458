from typing import Any

import click

from edge_uatr.cli import options

COUNT = click.IntRange(1)


@click.command("train")
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=options.PATH)
@click.option("--out", type=options.OUT, required=True, help="The model file to write, NAME.onnx.")
@click.option(
    "--arch",
    "architecture",
    type=click.Choice(["shufflefac", "lhknet"]),
    help="The network to train.  [default: shufflefac]",
)
@click.option(
    "--recipe",
    type=click.Choice(["default", "long", "paper"]),
    default="default",
    help="The training settings. long trains for longer and is meant for a GPU. paper follows the network's own paper.",
)
@click.option(
    "--teacher",
    "teachers",
    metavar="M",
    multiple=True,
    help="A model whose answers the new model learns to imitate: a shipped model's name, or a model file. Repeatable.",
)
@click.option(
    "--from",
    "parent",
    metavar="M",
    help="Fine-tune this model instead of starting afresh, and compare the result with it.",
)
@click.option(
    "--continue",
    "continued",
    metavar="M",
    help="With --folds: start the last stage from this model's weights, and not from the last fold's.",
)
@click.option("--epochs", type=COUNT, help="How many epochs to train for.  [default: set by the recipe]")
@click.option(
    "--folds",
    type=click.IntRange(2, 20),
    help="Score by cross-validation with this many folds, then train on everything.",
)
@click.option(
    "--fold-epochs", type=COUNT, help="How many epochs to train each of the --folds for.  [default: epochs / folds]"
)
@click.option(
    "--split-by",
    type=click.Choice(["recording", "vessel", "site"]),
    help="What to keep together when the data is split for training and scoring.  [default: set by the recipe]",
)
@options.channel
@click.option(
    "--seed", type=click.IntRange(0, 2**31), default=0, help="The random seed for the split and the training."
)
@click.option("--threads", type=COUNT, help="How many threads PyTorch may use.  [default: one for each core]")
@click.option(
    "--gamma",
    type=click.Choice([8, 16, 32, 64]),
    help="The width of the ShuffleFAC network. A wider one is larger and slower.  [default: 16]",
)
@click.option("--branch", type=click.Choice([3, 5, 7]), help="Train LHK-Net with only the branch of this kernel size.")
@click.option("--no-tfa", is_flag=True, help="Train LHK-Net without its time-frequency attention.")
@click.option(
    "--no-askf",
    is_flag=True,
    help="Train LHK-Net with its branches concatenated, instead of weighted by kernel selection.",
)
@click.option("--main-loss-only", is_flag=True, help="Train LHK-Net without its auxiliary and diversity losses.")
def command(
    threads: int | None,
    gamma: int | None,
    branch: int | None,
    no_tfa: bool,
    no_askf: bool,
    main_loss_only: bool,
    **job: Any,
) -> None:
    """Train a model on labelled recordings.

    Each DATA is a CSV, or a folder with one folder for each class. Several are combined into one data set. The command
    writes NAME.onnx, the weights as NAME.safetensors, and logs and checkpoints in NAME.run/. Run the same command again
    to resume.
    """
    ablations = {"kernels": [branch]} if branch else {}
    switches = {"tfa": (no_tfa, False), "askf": (no_askf, False), "main_loss_only": (main_loss_only, True)}
    chosen = ablations | {name: value for name, (given, value) in switches.items() if given}
    if gamma if job["architecture"] == "lhknet" else chosen:
        raise click.UsageError(
            "--gamma is for ShuffleFAC; --branch, --no-tfa, --no-askf and --main-loss-only are for LHK-Net."
        )
    if job["fold_epochs"] and not job["folds"]:
        raise click.UsageError("--fold-epochs needs --folds.")
    if job["continued"] and (job["parent"] or not job["folds"]):
        raise click.UsageError("--continue needs --folds, and does not go with --from.")
    if job["out"].suffix != ".onnx":
        raise click.UsageError("--out must end in .onnx.")

    import torch
    from rich.console import Console
    from rich.progress import Progress, TaskID, TimeElapsedColumn

    from edge_uatr.cli.model.info import describe_scores, describe_waters
    from edge_uatr.evaluation.compare import compare
    from edge_uatr.train.trainer import Job, Trainer

    if threads:
        torch.set_num_threads(threads)
    with Progress(
        *Progress.get_default_columns(), TimeElapsedColumn(), "{task.fields[note]}", console=Console(stderr=True)
    ) as bars:
        tasks: dict[str, TaskID] = {}

        def report(stage: str, done: float, figures: dict[str, float]) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1, note="")
            bars.update(tasks[stage], completed=done, note=f"loss {figures['main_loss']:.3f}" if figures else "")

        trainer = Trainer(Job(options={"gamma": gamma} if gamma else chosen, **job), report)
        model, heard = trainer.run()
    options.warn(model.caveat)
    click.echo(f"Wrote {job['out']}: {model.id}, {model.size_bytes / 1000:.0f} kB.")
    click.echo(f"Known waters: {describe_waters(model.manifest)}.")
    for line in describe_scores(model.manifest):
        click.echo(line)
    if trainer.parent:
        click.echo(compare(trainer.parent, heard))
