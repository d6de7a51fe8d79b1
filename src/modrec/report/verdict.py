"""Whether a few cumulants would do instead of a network."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

Result = Mapping[str, Any]

TOLERANCE = 0.02  # The accuracy that may be given up.
_WIDEST_MARGIN = 0.05
_LEAST_USEFUL = 0.8  # Agreeing on frames that neither can read is no reason to choose.


def verdict(methods: Sequence[Result]) -> dict[str, Any] | None:
    """None unless there is both a network and a method that uses only cumulants."""
    simple = [m for m in methods if set(m.get("front_ends", ())) == {"cumulants"}]
    networks = [m for m in methods if m["kind"] == "network" or _is_saved_network(m)]
    if not (simple and networks):
        return None
    network = max(networks, key=lambda method: method["accuracy"])
    enough = [m for m in simple if m["accuracy"] >= network["accuracy"] - TOLERANCE]
    if enough:
        chosen = min(enough, key=lambda method: method["features_used"])
    else:
        chosen = max(simple, key=lambda method: method["accuracy"])
    margin = 2 * math.hypot(_standard_error(chosen), _standard_error(network))
    gap, from_snr = network["accuracy"] - chosen["accuracy"], _matching_snr(chosen, network)
    figures = (
        f"{chosen['name']}, with {chosen['features_used']} cumulants, scores "
        f"{chosen['accuracy']:.1%}, and the best network, {network['name']}, "
        f"{network['accuracy']:.1%} (the gap is known to {100 * margin:.1f} points)."
    )
    suffices: bool | None = bool(enough)
    if margin > max(_WIDEST_MARGIN, abs(gap - TOLERANCE)):
        suffices, text = None, f"There are too few test frames to tell if cumulants do: {figures}"
    elif enough:
        text = f"A few cumulants would do instead of a network: {figures}"
    elif from_snr is not None:
        text = f"A few cumulants would do only from {from_snr:g} dB up. Over all SNRs, {figures}"
    else:
        text = f"Cumulants would not do here: {figures}"
    if suffices and network["kind"] == "network":
        text += f" The network had {network['training_frames']:,} frames, and may gain from more."
    rival = max((m for m in methods if m["kind"] == "classical"), key=lambda m: m["accuracy"])
    if suffices is False and rival["accuracy"] >= network["accuracy"] - TOLERANCE:
        text += f" On the host, {rival['name']} does as well, with {rival['accuracy']:.1%}."
    return {
        "cumulants_suffice": suffices,
        "from_snr": from_snr,
        "method": chosen["name"],
        "network": network["name"],
        "text": text,
    }


def _is_saved_network(method: Result) -> bool:
    return method["kind"] == "trained" and not method["host_only"]


def _standard_error(method: Result) -> float:
    frames = method["frames"] + 2
    share = (method["accuracy"] * method["frames"] + 1) / frames
    return math.sqrt(share * (1 - share) / frames)


def _matching_snr(simple: Result, network: Result) -> float | None:
    """The lowest label that, like every one above it, starts a range where they are level."""
    lowest = None
    for label in reversed(network["from_snr"]):
        ours, theirs = simple["from_snr"][label], network["from_snr"][label]
        alone = simple["by_snr"][label] - network["by_snr"][label]
        if ours < max(theirs - TOLERANCE, _LEAST_USEFUL) or alone < -2.5 * TOLERANCE:
            break
        lowest = float(label)
    return lowest
