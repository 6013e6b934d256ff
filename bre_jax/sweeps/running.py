"""Runs a sweep: makes those runs of a grid that its folder does not have yet."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from bre_jax.io.files import accessing, replacing
from bre_jax.io.options import given
from bre_jax.io.output import describe_devices, write_csv
from bre_jax.simulation.progress import progress_bar
from bre_jax.simulation.stream import Stream
from bre_jax.sweeps import hosts, locks
from bre_jax.sweeps.admission import admitted
from bre_jax.sweeps.cells import Cell, load_inputs, make_cell
from bre_jax.sweeps.grid import EFFORT, Grid, read_grid
from bre_jax.sweeps.report import Report, report
from bre_jax.sweeps.shards import Missing, Shard, parse_shard
from bre_jax.sweeps.store import Store, all_missing
from bre_jax.sweeps.writer import Writer

Tell = Callable[[str], None]

_ADVICE = "; the runs saved so far are safe, and the same sweep resumes from them"


def sweep(
    grid: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    shard: str | tuple[int, int] = (0, 1),
    prune: bool = False,
    lanes: int | None = None,
    devices: int | Sequence[jax.Device] | None = None,
    progress: bool | None = None,
) -> Report:
    """Simulates every cell of a grid, and keeps the runs in a folder.

    A cell is one algorithm on one problem, with one value of each option. Runs that the folder
    already has are skipped, so the same call resumes after an interruption or adds to a grid that
    has grown. Under `jax.distributed`, every process calls this and makes its share of the runs. It
    needs Linux or macOS; on Windows, use WSL.

    Args:
        grid: a TOML file, or a dict with the same keys. "problems" and "algorithms" take what
            `bre-jax run` takes, and "runs" is the number of runs in each cell. Any other option of
            that command, such as "delta", takes one value or a list of values to sweep over. But
            "runs", "lanes" and "devices" take only one.
        out: the sweep's folder, which is made if need be.
        shard: `(i, n)` or "i/n" makes only the runs whose number is i modulo n, so that n
            independent jobs can share a sweep.
        prune: whether to delete the stored runs of all cells that are not in the grid.
        lanes: how many runs are under way at once, over all devices. It overrides the grid's.
        devices: JAX devices, or how many to use. It overrides the grid's, and the default is all
            local ones.
        progress: whether to draw a bar on standard error; by default if that is a terminal.

    Returns:
        A `Report` on the whole folder, including cells that have left the grid.

    Raises:
        InputError: if the grid is invalid, if `out` is neither empty nor a sweep, if another
            process is making the same runs, or on Windows.

    Example:
        >>> import bre_jax as bre
        >>> grid = {"problems": "synthetic2:n=3,rho=1", "algorithms": "uniform", "runs": 4}
        >>> found = bre.sweep(grid | {"budget": 30, "seed": [0, 1]}, "results")
        >>> [(cell["seed"], cell["runs"], cell["mean_pulls"]) for cell in found.summary()]
        [(0, 4, 30.0), (1, 4, 30.0)]
    """
    locks.require_flock("sweep")
    job = Job(read_grid(grid), Store(out), parse_shard(shard), lanes, devices)
    job.run(prune, progress)
    return job.conclude()


class Job:
    """One process's share of a sweep.

    Attributes:
        admitted: whether `run` has got as far as claiming its runs in the folder.
        cells: the grid's cells by id, once `run` has planned them.
    """

    def __init__(
        self,
        grid: Grid,
        store: Store,
        shard: Shard,
        lanes: int | None,
        devices: int | Sequence[jax.Device] | None,
    ) -> None:
        self.admitted = False
        self.cells: dict[str, Cell] = {}
        self._grid, self._store, self._shard = grid, store, shard.split(hosts.own_shard())
        self._effort = grid.effort | given({"lanes": lanes, "devices": devices}, EFFORT)

    def run(
        self,
        prune: bool,
        progress: bool | None = None,
        tell: Tell = lambda message: None,
    ) -> None:
        store, shard = self._store, self._shard
        with hosts.ending_together():
            hosts.warn_of_idle_gpus()
            with accessing(store.folder):
                store.manifest(or_new=True)  # a wrong folder is refused before the planning
            cells = self.cells = self._cells()
            with (
                accessing(store.folder, _ADVICE),
                admitted(store, self._grid, cells, shard, prune, tell) as (manifest, own),
            ):
                self.admitted = True
                missing = all_missing(manifest, cells, shard)
                self._make(own, list(cells.values()), missing, progress, tell)

    def conclude(self) -> Report:
        """Reports on the folder. The last writer to finish also writes `arm_pulls.csv`."""
        store = self._store
        with accessing(store.folder, _ADVICE), locks.turn(store.work) as (drafts, claims):
            if not claims:
                found = report(store.folder)
                with replacing(store.arm_pulls, drafts) as file:
                    write_csv(found.arm_pulls(), file)
                return found
        return report(store.folder)

    def _make(
        self,
        store: Store,
        cells: list[Cell],
        missing: dict[str, Missing],
        progress: bool | None,
        tell: Tell,
    ) -> None:
        asked = sum(map(len, missing.values()))
        for _ in store.parts(missing):  # reading the part files removes their runs from `missing`
            pass
        left = sum(map(len, missing.values()))

        tell(f"devices: {describe_devices(cells[0].plan.devices)}")
        for about in dict.fromkeys(cell.plan.facts["about"] for cell in cells):
            for note in about.notes:
                tell(": ".join(filter(None, [about.name, about.group, note])))
        share = f"shard {self._shard}, " if self._shard.n > 1 else ""
        tell(f"{share}cells: {len(cells):,}, runs stored: {asked - left:,}, to make: {left:,}")

        stream = Stream([cell.plan for cell in cells], [missing[c.id].ranges() for c in cells])
        with (
            Writer(store, cells, stream) as writer,
            progress_bar("sweep", left, progress) as show,
        ):
            for news in stream:
                writer.add(news.ended)
                show(news)

    def _cells(self) -> dict[str, Cell]:
        cells: dict[str, Cell] = {}
        for inputs in load_inputs(self._grid.points(), self._grid.folder):
            cell = make_cell(inputs, **self._effort)
            # Points can coincide, as when an algorithm's own delta overrides an axis of deltas.
            cells.setdefault(cell.id, cell)
        return cells
