"""Following the objects of a time-lapse from frame to frame, through gaps and divisions.

Only the table is read, so the labels may be of any size. Each frame's objects are assigned to the
tracks so far. A link's benefit is the logarithm of its odds against a track that ends and another
that starts, by how far this movie's objects are found to move and change. One object may also
become two, which is a division, and two may become one, as when a segmentation joins neighbours.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from napari_density.model.progress import report, stage

_SEEN_AGAIN = np.log([9, 0.3, 0.3])  # the odds of that after a gap of no, one and two frames
_JOINING = np.log(0.2)  # the chance that two objects which touch are found as one
_LONGEST_JOINED = 10  # frames; after that, two objects have become one for good
_SHORTEST_DAUGHTER = 3  # frames; a briefer one is a piece that the segmentation cut off
_NEAREST, _NEAREST_HALVES, _VOTERS = 6, 4, 64
_ROUNDS, _ROWS_TO_LEARN_FROM = 3, 10_000


class Spread(NamedTuple):
    """A mixture of centred Gaussians of fixed widths, whose shares are learned.

    It suits objects that all move alike as well as a few that run among many that rest.
    """

    widths: np.ndarray
    shares: np.ndarray

    @classmethod
    def between(cls, least: float, most: float) -> Self:
        return cls(np.geomspace(least, most, 8), np.full(8, 1 / 8))

    def _parts(self, offsets: np.ndarray, frames: np.ndarray | int, blur: np.ndarray) -> np.ndarray:
        variances = np.multiply.outer(frames, self.widths**2) + blur[:, None] ** 2
        squared = (offsets**2).sum(axis=1, keepdims=True)
        logs = squared / variances + offsets.shape[1] * np.log(2 * np.pi * variances)
        return self.shares * np.exp(-logs / 2) + 1e-300

    def log_density(
        self, offsets: np.ndarray, frames: np.ndarray | int = 1, blur: np.ndarray | None = None
    ) -> np.ndarray:
        """Of (n, d) offsets that took so many `frames`, and are uncertain by `blur`."""
        return np.log(self._parts(offsets, frames, np.zeros(1) if blur is None else blur).sum(1))

    def fit(self, offsets: np.ndarray) -> Self:
        """By expectation-maximisation. Half an offset of every width keeps each one possible."""
        fitted = self
        for _ in range(10):
            parts = fitted._parts(offsets, 1, np.zeros(1))
            counts = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=0) + 0.5
            fitted = self._replace(shares=counts / counts.sum())
        return fitted


_CHANGES = Spread.between(0.03, 1)


@dataclass(frozen=True)
class Movie:
    """The objects, in the order of their frames, and what they do from one frame to the next."""

    frames: np.ndarray
    places: np.ndarray
    widths: np.ndarray
    looks: np.ndarray
    """(n, 2): the logarithms of the size and of the brightness."""
    is_cut: np.ndarray
    """By the image's edge, so that the size says little."""
    room: float
    """The area or volume that there is for each object."""
    longest_step: float
    steps: Spread
    stretch: np.ndarray
    """For each axis, the factor that makes steps along it as long as along the others."""
    divisions: float
    arrivals: float = 0.02
    """The shares of the objects that are a second daughter, and that come from nowhere."""
    persistence: float = 0.0
    """The share of a track's velocity that its next step repeats."""
    changes: tuple[Spread, ...] = (_CHANGES,) * 3
    """In the size of whole objects, in that of cut ones, and in brightness."""


class Tracker:
    """One pass through a movie. A track that may go on is known by its head, its last row."""

    def __init__(self, movie: Movie) -> None:
        self.movie, count = movie, len(movie.frames)
        self.variety = np.maximum(movie.looks.std(axis=0), 0.1) * np.sqrt(2 * np.pi)
        self.tracks, self.parents = np.arange(count), np.full(count, -1)
        """Each row's track, which goes by its first row, and each track's parent."""
        self.before = np.full(count, -1)
        """The same object's row in the frame before; -2 if it is older, and -1 if it is new."""
        self.at, self.seen = movie.places.copy(), movie.frames.copy()
        """Where and when a head was last, if only as a part of another object."""
        self.steps, self.velocities = np.zeros((2, *movie.places.shape))
        self.frame = self.done = 0

    def follow(self, rows: int) -> Self:
        """Link the frames that hold the first so many rows."""
        frames, heads = self.movie.frames, np.zeros(0, int)
        for new in np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames)) + 1):
            if new[0] >= rows:
                break
            report(new[0] / rows)
            self.frame, self.done = frames[new[0]], new[-1] + 1
            heads = heads[self.frame - self.seen[heads] <= len(_SEEN_AGAIN)]
            heads = self._advance(heads, new) if len(heads) else new
        return self

    def _advance(self, heads: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Give the objects of one frame to the tracks, and return the heads after it."""
        movie, places = self.movie, self.movie.places
        self.at[heads] += self._find_jump(self._expect(heads), places[new])
        expected = self._expect(heads)
        near_head, near_new = self._near(expected, places[new]), self._near(places[new], expected)
        old, young = np.repeat(heads, near_head.shape[1]), new[near_head].ravel()
        benefits = self._score_links(old, young)
        links = _assign(old, young, benefits)

        dividing = _triples(heads, new[near_head]) if movie.divisions else np.zeros((0, 3), int)
        joining = _triples(new, heads[near_new])
        triples = np.vstack([dividing, joining])
        scores = np.r_[self._score_divisions(*dividing.T), self._score_joins(*joining.T)]
        taken = _pick_triples(triples, scores, old[links], young[links], benefits[links])
        if len(taken):
            is_free = ~(np.isin(old, triples[taken]) | np.isin(young, triples[taken]))
            links = _assign(old, young, benefits * is_free)

        old, young = old[links], young[links]
        gaps = self.frame - self.seen[old]
        self.tracks[young] = self.tracks[old]
        self.before[young] = np.where(self.frame - movie.frames[old] == 1, old, -2)
        self.steps[young] = (places[young] - self.at[old]) / gaps[:, None]
        memory = 0.5 * (self.tracks[old] != old)[:, None]
        self.velocities[young] = memory * self.velocities[old] + (1 - memory) * self.steps[young]
        ended = [*old]
        for number, (whole, *halves) in zip(taken, triples[taken], strict=True):
            if number < len(dividing):
                self.parents[halves] = self.tracks[whole]
                ended.append(whole)
            else:
                ended += self._join(whole, np.array(halves))
        return np.setdiff1d(np.r_[heads, new], ended).astype(int)

    def _join(self, whole: int, halves: np.ndarray) -> list[int]:
        """The larger track gets the object, and both go along in it. Returns the heads that end."""
        sizes = np.exp(self.movie.looks[halves, 0])
        self.tracks[whole], self.before[whole] = self.tracks[halves[sizes.argmax()]], -2
        if self.frame - self.movie.frames[halves].min() > _LONGEST_JOINED:
            return [*halves]
        self.at[halves] += self.at[whole] - np.average(self.at[halves], axis=0, weights=sizes)
        self.seen[halves] = self.frame
        return [whole]

    def _expect(self, heads: np.ndarray) -> np.ndarray:
        ahead = self.movie.persistence * (self.frame - self.seen[heads])
        return self.at[heads] + ahead[:, None] * self.velocities[heads]

    def _near(self, these: np.ndarray, among: np.ndarray) -> np.ndarray:
        ranks = range(1, min(_NEAREST, len(among)) + 1)
        return KDTree(among * self.movie.stretch).query(these * self.movie.stretch, ranks)[1]

    def _find_jump(self, expected: np.ndarray, found: np.ndarray) -> np.ndarray:
        """How far the stage moved: by an offset that far more objects share than share none."""
        voters = expected[:: -(-len(expected) // _VOTERS)]
        offsets = (found[self._near(voters, found)] - voters[:, None]).reshape(-1, found.shape[1])
        offsets = np.vstack([np.zeros(found.shape[1]), offsets])
        widths, shares = self.movie.steps
        reach = 2 * np.exp(shares @ np.log(widths))
        votes = KDTree(offsets).query_ball_point(offsets, reach, return_length=True)
        if votes.max() <= votes[0] + 3 * np.sqrt(votes[0]):
            return offsets[0]
        return offsets[np.linalg.norm(offsets - offsets[votes.argmax()], axis=1) <= reach].mean(0)

    def _score_step(
        self, heads: np.ndarray, offsets: np.ndarray, blur: np.ndarray | None = None
    ) -> np.ndarray:
        """The log odds that a track was seen again at this offset from where it was expected."""
        movie, gaps = self.movie, self.frame - self.seen[heads]
        density = movie.steps.log_density(offsets * movie.stretch, gaps, blur)
        odds = _SEEN_AGAIN[gaps - 1] + np.log(movie.stretch.prod() * movie.room / movie.arrivals)
        return density + odds

    def _score_links(self, old: np.ndarray, young: np.ndarray) -> np.ndarray:
        movie = self.movie
        size, light = (movie.looks[young] - movie.looks[old]).T[..., None]
        whole, cut, glow = map(Spread.log_density, movie.changes, (size, size, light))
        alike = np.where(movie.is_cut[old] | movie.is_cut[young], cut, whole) + glow
        moved = self._score_step(old, movie.places[young] - self._expect(old))
        steps = np.linalg.norm(movie.places[young] - self.at[old], axis=1)
        is_near = steps <= movie.longest_step * (self.frame - self.seen[old])
        return (moved + alike + np.log(self.variety.prod())) * is_near

    def _score_divisions(self, parent: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Daughters are alike, share their parent's size, and lie on either side of it."""
        movie, width = self.movie, self.movie.widths[parent]
        places, sizes = movie.places, movie.looks[:, 0]
        middle = (places[a] + places[b]) / 2 - self._expect(parent)
        apart = np.maximum(np.linalg.norm(places[a] - places[b], axis=1), 0.1 * width)
        shell = np.pi * 2 ** (places.shape[1] - 2) * apart ** places.shape[1]
        loose = np.where(movie.is_cut[a] | movie.is_cut[b], 2, 1)
        return (
            self._score_step(parent, middle, 0.1 * width)
            + np.log(movie.divisions * movie.room / movie.arrivals / shell)
            + _log_normal(np.log(apart / width), 0.35)
            + _log_normal(np.logaddexp(sizes[a], sizes[b]) - sizes[parent], 0.3 * loose)
            + _log_normal(sizes[a] - sizes[b], 0.25 * loose)
            + 2 * np.log(max(self.variety[0], 2))
        )

    def _score_joins(self, whole: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Two that touch have their centre of mass on the object, and together its size."""
        movie, sizes = self.movie, self.movie.looks[:, 0]
        first, second, both = self._expect(a), self._expect(b), np.logaddexp(sizes[a], sizes[b])
        centre = second + (first - second) * np.exp(sizes[a] - both)[:, None]
        apart = 2 * np.linalg.norm(first - second, axis=1) / (movie.widths[a] + movie.widths[b])
        return (
            self._score_step(a, movie.places[whole] - centre, 0.05 * movie.widths[whole])
            + _SEEN_AGAIN[self.frame - self.seen[b] - 1]
            + _JOINING
            - (np.maximum(apart - 1, 0) / 0.4) ** 2 / 2
            + _log_normal(sizes[whole] - both, 0.15)
            + np.log(max(self.variety[0], 2))
        )

    def learn(self) -> Movie:
        """The movie with the habits that these links show."""
        movie, young = self.movie, np.flatnonzero(self.before >= 0)
        if not len(young):
            return movie
        old = self.before[young]
        steps, earlier = self.steps[young], self.velocities[old]
        persistence = np.clip((steps * earlier).sum() / ((earlier**2).sum() + 1e-300), 0, 1)
        offsets = steps - persistence * earlier
        usual = np.hypot(np.quantile(abs(offsets), 0.75, axis=0), movie.steps.widths[0])
        usual[-2:] = usual[-2:].mean()
        size, light = (movie.looks[young] - movie.looks[old]).T[..., None]
        is_cut = movie.is_cut[old] | movie.is_cut[young]
        later = np.flatnonzero(movie.frames[: self.done] > movie.frames[0])
        daughters = np.count_nonzero(self.parents[later] >= 0)
        arrivals = np.count_nonzero(self.before[later] == -1) - daughters
        return replace(
            movie,
            steps=movie.steps.fit(offsets * usual[-1] / usual),
            stretch=usual[-1] / usual,
            persistence=persistence,
            changes=tuple(map(_CHANGES.fit, (size[~is_cut], size[is_cut], light))),
            arrivals=(arrivals + 2) / (len(later) + 100),
            divisions=movie.divisions and (daughters / 2 + 1) / (len(later) + 100),
        )


def _log_normal(values: np.ndarray, width: np.ndarray | float) -> np.ndarray:
    return -((values / width) ** 2) / 2 - np.log(width * np.sqrt(2 * np.pi))


def _assign(old: np.ndarray, young: np.ndarray, benefits: np.ndarray) -> np.ndarray:
    """Which of these links to make, at most one at each row, for the greatest benefit."""
    good = np.flatnonzero(benefits > 0)
    if not len(good):
        return good
    rows, columns = (np.unique(ends[good], return_inverse=True)[1] for ends in (old, young))
    spare = np.arange(rows.max() + 1)  # each track may end instead, in a column of its own
    ends = np.r_[rows, spare], np.r_[columns, columns.max() + 1 + spare]
    costs = benefits.max() + 1 - np.r_[benefits[good], np.zeros(len(spare))]
    chosen = min_weight_full_bipartite_matching(sparse.csr_matrix((costs, ends)))[1]
    return good[chosen[rows] == columns]


def _triples(wholes: np.ndarray, near: np.ndarray) -> np.ndarray:
    """(n, 3): each row of `wholes` with every two of the nearest to it."""
    pairs = np.array([*combinations(range(min(_NEAREST_HALVES, near.shape[1])), 2)], int)
    return np.column_stack([np.repeat(wholes, len(pairs)), near[:, pairs].reshape(-1, 2)])


def _pick_triples(
    triples: np.ndarray, scores: np.ndarray, old: np.ndarray, young: np.ndarray, worth: np.ndarray
) -> list[int]:
    """Those that are worth more than the links which they break: the best first, no row twice."""
    link_at = {row: link for link, ends in enumerate(zip(old, young, strict=True)) for row in ends}
    hopeful = np.flatnonzero(scores > 0)
    broken = ({link_at[row] for row in rows if row in link_at} for rows in triples[hopeful])
    gains = scores[hopeful] - [sum(worth[link] for link in links) for links in broken]
    taken, used = [], set[int]()
    for number in hopeful[np.argsort(-gains)[: np.count_nonzero(gains > 0)]]:
        if used.isdisjoint(triples[number]):
            taken.append(number)
            used.update(triples[number])
    return taken


def _undo_brief_divisions(movie: Movie, tracks: np.ndarray, parents: np.ndarray) -> None:
    """Where a daughter does not last, its sister is the parent going on."""
    counts, last = np.bincount(tracks), np.zeros(len(tracks), int)
    np.maximum.at(last, tracks, np.arange(len(tracks)))
    daughters, names = np.flatnonzero(parents >= 0), np.arange(len(tracks))
    ends = movie.frames[last[daughters]]
    needed = _SHORTEST_DAUGHTER - movie.is_cut[last[daughters]]  # one at the edge may have left
    lasts = (counts[daughters] >= needed) | (ends == movie.frames[-1])
    lasts &= 2 * counts[daughters] > ends - movie.frames[daughters]
    for parent in np.unique(parents[daughters[~lasts]]):
        sisters = daughters[parents[daughters] == parent]
        names[sisters[counts[sisters].argmax()]], parents[sisters] = names[parent], -1
    tracks[:], parents[daughters] = names[tracks], np.r_[names, -1][parents[daughters]]


def add_tracks(table: pd.DataFrame, longest_step: float | None, may_divide: bool) -> pd.DataFrame:
    """The table with `track`, from 1, and `parent_track`, which is 0 but for a daughter."""
    numbers = np.zeros((2, len(table)), np.int64)
    if len(table):
        order = np.argsort(table["frame"].to_numpy(), kind="stable")
        movie = _read_movie(table.iloc[order], longest_step, may_divide)
        for done in range(_ROUNDS):
            with stage("Tracking", 0.1 * done, 0.1 * (done + 1)):
                movie = Tracker(movie).follow(_ROWS_TO_LEARN_FROM).learn()
        with stage("Tracking", 0.1 * _ROUNDS, 1):
            found = Tracker(movie).follow(len(table))
        _undo_brief_divisions(movie, found.tracks, found.parents)
        both = [found.tracks, found.parents[found.tracks]]
        numbers[:, order] = np.searchsorted(np.unique(found.tracks), both, side="right")
    table = table.copy()
    for name, column in ("parent_track", numbers[1]), ("track", numbers[0]):
        table.insert(table.columns.tolist().index("frame") + 1, name, column)
    return table


def _read_movie(table: pd.DataFrame, longest_step: float | None, may_divide: bool) -> Movie:
    """With a first guess at the motion: any step is as likely, up to the objects' distance."""
    frames, widths = table["frame"].to_numpy(), table["equivalent_diameter"].to_numpy()
    places = table.filter(regex="^centroid_.$").to_numpy(float)
    light = abs(table.filter(regex="^mean_intensity").sum(axis=1).to_numpy())
    light = np.log(light + (1e-3 * np.median(light) or 1))
    light -= pd.Series(light).groupby(frames).transform("median").to_numpy()  # lamps flicker
    dims, width = places.shape[1], float(np.median(widths))
    room = np.prod(np.ptp(places, axis=0) + 4 * width) * len(np.unique(frames)) / len(frames)
    return Movie(
        frames,
        places,
        widths,
        looks=np.column_stack([dims * np.log(widths), light]),
        is_cut=table.get("touches_border", pd.Series(False, table.index)).to_numpy(bool),
        room=room,
        longest_step=longest_step or np.inf,
        steps=Spread.between(0.03 * width, max(0.4 * room ** (1 / dims), width)),
        stretch=np.ones(dims),
        divisions=0.01 * may_divide,
    )


def tabulate_tracks(table: pd.DataFrame, unit: str | None, time_step: float | None) -> pd.DataFrame:
    """A row for each track. Times are in seconds if the image states them, and else in frames."""
    rows = table.sort_values(["track", "frame"])
    track, axes = rows["track"], [name for name in rows if name.startswith("centroid_")]
    groups, time_unit = rows.groupby(track), "s" if time_step else "frame"
    first, last = groups.first(), groups.last()
    duration = (last["frame"] - first["frame"]) * (time_step or 1.0)
    path = np.sqrt((groups[axes].diff() ** 2).sum(axis=1)).groupby(track).sum()
    tracks = pd.DataFrame(
        {
            "parent_track": first["parent_track"],
            "first_frame": first["frame"],
            "last_frame": last["frame"],
            "count": groups.size(),
            "duration": duration,
            "path_length": path,
            "speed": path / duration.where(duration > 0),
            "displacement": np.linalg.norm(last[axes] - first[axes], axis=1),
            "divisions": first.index.isin(first["parent_track"]).astype(int),
            "time_unit": time_unit,
        }
    ).reset_index()
    lengths = dict.fromkeys(["path_length", "displacement"], unit or "px")
    tracks.attrs["units"] = lengths | {
        "duration": time_unit,
        "speed": f"{unit or 'px'}/{time_unit}",
    }
    return tracks
