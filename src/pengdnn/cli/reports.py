"""The parts of a report that several commands print."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pengdnn.cli import output
from pengdnn.precision.accuracy import Change
from pengdnn.precision.lowering import Part

_TARGET_STATES = {True: "verified here", False: "not verified, as this CPU cannot run it"}


def show_targets(targets: Mapping[str, bool]) -> None:
    for is_verified, state in _TARGET_STATES.items():
        if names := [name for name in targets if targets[name] == is_verified]:
            output.say(f"{output.listed('Target', names)}: {state}")


def show_latency(rows: int | None, before: float, after: float) -> None:
    output.say(
        f"Latency at batch {rows}: {before:,.0f} us before, "
        f"{after:,.0f} us after ({before / after:.2f}x)"
    )


def show_batching(obstacle: str) -> None:
    verdict = f"does not batch its requests, as {obstacle}" if obstacle else "batches its requests"
    output.say(f"The server {verdict}.")


def sizes(before: int, after: int) -> str:
    return f"{before / 1e6:,.2f} MB before, {after / 1e6:,.2f} MB after ({before / after:.2f}x)"


def _form(part: Part) -> str:
    is_rounded = part.int8_activations or part.bf16_activations or part.f16_activations
    return f"in {part.precision}{' with activations' * is_rounded}"


def show_parts(every: Sequence[Part]) -> None:
    for kind, title in ("table", "Tables"), ("layer", "Packed layers"):
        if parts := [part for part in every if part.kind == kind]:
            forms = Counter(map(_form, parts))
            totals = sum(p.bytes_before for p in parts), sum(p.bytes_after for p in parts)
            output.say(f"{title}: {output.counted(forms)}. {sizes(*totals)}")
    if kept := [(p.name, "x".join(map(str, p.shape)), p.reason) for p in every if p.reason]:
        output.table(("Kept in f32", "Shape", "Reason"), kept)


def show_changes(changes: Sequence[Change]) -> None:
    def number(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    has_auc = any(change.auc_before is not None for change in changes)
    columns = ("Signature", "Output", "Values", "Changed", "Largest change", "Rank correlation")
    output.table(
        (*columns, *("AUC before", "AUC after") * has_auc),
        [
            (
                *(c.signature, c.output, c.values, c.changed),
                *(number(c.max_abs_error, ".2g"), number(c.rank_correlation, ".6f")),
                *(number(c.auc_before, ".5f"), number(c.auc_after, ".5f")) * has_auc,
            )
            for c in changes
        ],
    )
