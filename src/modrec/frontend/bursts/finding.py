"""The signals in one block."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from modrec.frontend.bursts.floor import Floor
from modrec.frontend.bursts.kinship import absorb
from modrec.frontend.bursts.lines import steady_pieces
from modrec.frontend.bursts.pieces import Band, Piece, core_of, overlap
from modrec.frontend.bursts.regions import DYNAMIC_RANGE, Region, regions
from modrec.frontend.bursts.spectra import BINS, ROWS_PER_CELL, Powers, Samples


def find_pieces(block: Samples, rows: Powers, cells: Powers, floor: Floor) -> list[Piece]:
    """Times count from the block's start."""
    background = np.maximum(floor.noise, 2 * floor.lines)
    found: list[Region] = []
    for region in regions(rows, cells, background):
        region.clipped = bool(floor.clipped[region.on].mean() > 0.3)
        if not any(absorb(kept, region, block) for kept in found):
            found.append(region)
    # A join can bring two that were far apart within reach.
    joined: list[Region] = []
    for region in sorted(found, key=lambda one: -one.power * len(one.on)):
        near = (kept for kept in joined if overlap(kept.band, region.band) > -0.1)
        if not any(absorb(kept, region, block) for kept in near):
            joined.append(region)
    pieces = [_piece(region, rows, background, floor, len(block)) for region in joined]
    for line in steady_pieces(block, floor):
        crossing = [piece for piece in pieces if overlap(piece.skirts, line.skirts) > 0]
        drowned = line.power * DYNAMIC_RANGE / 4 < sum(piece.energy for piece in pieces) / len(
            block
        )
        if not drowned and all(piece.power < line.power for piece in crossing):
            own = [
                piece for piece in crossing if overlap(piece.core, line.skirts) > piece.width / 2
            ]
            pieces = [*(piece for piece in pieces if piece not in own), line]
    return [replace(piece, room=_room(piece, pieces)) for piece in pieces]


def _piece(region: Region, rows: Powers, background: Powers, floor: Floor, length: int) -> Piece:
    core = core_of(region.spectrum, region.bins)
    inner = np.arange(round(core[0] * BINS), round(core[1] * BINS) + 1) % BINS
    first = max(region.on[0] - 1, 0) * ROWS_PER_CELL
    levels = rows[first : (region.on[-1] + 2) * ROWS_PER_CELL, inner].sum(axis=1)
    levels -= background[inner].sum()
    faintest = max(region.power / 100, 16 * background[inner].sum() / len(inner) ** 0.5)
    lit = levels >= min(faintest, region.power / 4, levels.max())
    start, last = first + np.flatnonzero(lit)[[0, -1]]
    skirts, room = region.band, (0.5, 0.5)
    if region.clipped:  # Harmonics lie all about it.
        reach = 2 * (core[1] - core[0])
        skirts, room = (max(skirts[0], core[0] - reach), min(skirts[1], core[1] + reach)), (0, 0)
    return Piece(
        start=min(int(start) * BINS, length - 1),
        stop=length if last + 1 == len(rows) else min(int(last + 1) * BINS, length),
        skirts=skirts,
        core=core,
        room=room,
        power=region.power / BINS,
        noise=None if floor.hidden else float(np.median(floor.noise[region.bins % BINS])),
        gap=region.gap,
    )


def _room(piece: Piece, pieces: list[Piece]) -> Band:
    below, above = piece.room
    for other in pieces:
        meets = other.start < piece.stop and piece.start < other.stop
        if meets and other.power > piece.power / 100 and overlap(other.core, piece.core) < 0:
            apart = max(-overlap(other.skirts, piece.skirts), 0)
            if (sum(other.core) - sum(piece.core)) / 2 % 1 < 0.5:
                above = min(above, apart)
            else:
                below = min(below, apart)
    return below, above
