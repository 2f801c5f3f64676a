"""Following the objects of a time-lapse from frame to frame, through gaps and divisions.

Only the table is read, so the labels may be of any size. Each frame's objects are assigned to the
tracks so far. A link's benefit is the logarithm of its odds against a track that ends and another
that starts, by how far this movie's objects are found to move and change. One object may also
become two, which is a division, and two may become one, as when a segmentation joins neighbours.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from napari_density.images.measuring.windows import rows_alike
from napari_density.model.progress import aside, report

_SEEN_AGAIN = np.log([9, 0.3, 0.3])  # the odds of that after a gap of no, one and two frames
_JOINING = 0.2  # the chance that two objects which touch are found as one
_LONGEST_JOINED = 10  # frames; after that, two objects have become one for good
_SHORTEST_DAUGHTER = 3  # frames; a briefer one is a piece that the segmentation cut off
_NEAREST, _NEAREST_HALVES, _VOTERS = 6, 4, 64
_ROUNDS, _ROWS_TO_LEARN_FROM, _FEWEST_FRAMES = 3, 10_000, 3


class Spread:
    """A mixture of centred Gaussians of fixed widths, whose shares are learned.

    It suits objects that all move alike as well as a few that run among many that rest.
    """

    def __init__(self, least: float, most: float) -> None:
        self.widths, self.shares = np.geomspace(least, most, 8), np.full(8, 1 / 8)

    def _parts(self, offsets: np.ndarray, frames: ArrayLike = 1, blur: ArrayLike = 0) -> np.ndarray:
        variances = np.reshape(frames, (-1, 1)) * self.widths**2 + np.reshape(blur, (-1, 1)) ** 2
        squared = (offsets**2).sum(axis=1, keepdims=True)
        logs = squared / variances + offsets.shape[1] * np.log(2 * np.pi * variances)
        return self.shares * np.exp(-logs / 2) + 1e-300

    def score(self, offsets: np.ndarray, frames: ArrayLike = 1, blur: ArrayLike = 0) -> np.ndarray:
        """The log density of (n, d) offsets that took so many `frames`, unsure by `blur`."""
        return np.log(self._parts(offsets, frames, blur).sum(axis=1))

    def fit(self, offsets: np.ndarray) -> None:
        """By expectation-maximisation. Half an offset of every width keeps each one possible."""
        for _ in range(10):
            parts = self._parts(offsets)
            counts = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=0) + 0.5
            self.shares = counts / counts.sum()


class Tracker:
    """Of a table in the order of its frames. A track is its first row, and its head its last."""

    def __init__(self, table: pd.DataFrame, may_divide: bool) -> None:
        self.frames, self.widths = (table[n].to_numpy() for n in ("frame", "equivalent_diameter"))
        self.places = table.filter(regex="^centroid_.$").to_numpy(float)
        self.is_cut = np.zeros(len(table), bool) | np.asarray(table.get("touches_border", False))
        dims, width = self.places.shape[1], np.median(self.widths)
        light = abs(table.filter(regex="^mean_intensity").sum(axis=1))
        light = np.log(light + (1e-3 * light.median() or 1))
        light -= light.groupby(self.frames).transform("median")  # lamps flicker, and dyes bleach
        self.sizes, self.light = dims * np.log(self.widths), light.to_numpy()
        self.variety = np.sqrt(2 * np.pi) * np.maximum([self.sizes.std(), self.light.std()], 0.1)
        field = np.prod(np.ptp(self.places, axis=0) + 4 * width)
        self.room = field * len({*self.frames}) / len(table)  # for each object
        # First guesses at what is learned. Any step is as likely, up to the objects' distance.
        self.steps = Spread(0.03 * width, max(0.4 * self.room ** (1 / dims), width))
        self.growth, self.cut_growth, self.fading = (Spread(0.03, 1) for _ in range(3))
        self.stretch = np.ones(dims)  # makes steps along each axis as long as along the others
        self.persistence = 0.0  # the share of a track's velocity that its next step repeats
        self.arrivals, self.divisions = 0.02, 0.01 * may_divide  # for each object and frame

    def follow(self, rows: int) -> None:
        """Give `tracks` to the frames of the first so many rows, and `parents` to those tracks."""
        count, heads = len(self.frames), np.zeros(0, int)
        self.tracks, self.parents = np.arange(count), np.full(count, -1)
        self.before = np.full(count, -1)  # the object's row in the frame before, if it has one
        self.at, self.seen = self.places.copy(), self.frames.copy()  # of a head, even if joined
        self.moves, self.velocities = np.zeros((2, *self.places.shape))
        for number, new in enumerate(rows_alike(self.frames[:, None])):
            if new[0] < rows or number < _FEWEST_FRAMES:
                report(min(new[0] / rows, 1))
                self.frame = self.frames[new[0]]
                heads = heads[self.frame - self.seen[heads] <= len(_SEEN_AGAIN)]
                heads = self._advance(heads, new) if len(heads) else new

    def learn(self) -> None:
        """Take the movie's habits from the links that were made."""
        if not len(young := np.flatnonzero(self.before >= 0)):
            return
        old = self.before[young]
        moves, earlier = self.moves[young], self.velocities[old]
        self.persistence = np.clip((moves * earlier).sum() / ((earlier**2).sum() + 1e-300), 0, 1)
        offsets = moves - self.persistence * earlier
        usual = np.hypot(np.quantile(abs(offsets), 0.75, axis=0), self.steps.widths[0])
        usual[-2:] = usual[-2:].mean()
        self.stretch = usual[-1] / usual
        self.steps.fit(offsets * self.stretch)
        grown, faded, is_cut = self._compare(old, young)
        self.growth.fit(grown[~is_cut])
        self.cut_growth.fit(grown[is_cut])
        self.fading.fit(faded)
        later = np.flatnonzero((self.frames > self.frames[0]) & (self.frames <= self.frame))
        started, daughters = np.sum(self.tracks[later] == later), np.sum(self.parents >= 0)
        self.arrivals = (started - daughters + 2) / (len(later) + 100)
        self.divisions = self.divisions and (daughters / 2 + 1) / (len(later) + 100)

    def _advance(self, heads: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Give the objects of one frame to the tracks, and return the heads after it."""
        found = self.places[new]
        self.at[heads] += self._find_jump(self._expect(heads), found)
        near = new[self._near(self._expect(heads), found)]
        old, young = np.repeat(heads, near.shape[1]), near.ravel()
        benefits = self._score_links(old, young)
        links = _assign(old, young, benefits)

        dividing = _list_triples(heads, near) if self.divisions else np.zeros((0, 3), int)
        joining = _list_triples(new, heads[self._near(found, self._expect(heads))])
        triples = np.vstack([dividing, joining])
        scores = np.r_[self._score_divisions(*dividing.T), self._score_joins(*joining.T)]
        if taken := _pick_triples(triples, scores, old[links], young[links], benefits[links]):
            is_free = ~(np.isin(old, triples[taken]) | np.isin(young, triples[taken]))
            links = _assign(old, young, benefits * is_free)

        old, young = old[links], young[links]
        self.tracks[young] = self.tracks[old]
        self.before[young] = np.where(self.frame - self.frames[old] == 1, old, -1)
        self.moves[young] = (self.places[young] - self.at[old]) / self._wait(old)[:, None]
        memory = 0.5 * (self.tracks[old] != old)[:, None]
        self.velocities[young] = memory * self.velocities[old] + (1 - memory) * self.moves[young]
        ended = [*old]
        for number, (whole, *halves) in zip(taken, triples[taken], strict=True):
            if number < len(dividing):
                self.parents[halves] = self.tracks[whole]
            ended += [whole] if number < len(dividing) else self._join(whole, halves)
        return np.setdiff1d(np.r_[heads, new], ended)

    def _join(self, whole: int, halves: list[int]) -> list[int]:
        """The larger track gets the object, and both go along in it. Returns the heads that end."""
        sizes = np.exp(self.sizes[halves])
        self.tracks[whole] = self.tracks[halves[sizes.argmax()]]
        if self.frame - self.frames[halves].min() > _LONGEST_JOINED:
            return halves
        self.at[halves] += self.at[whole] - np.average(self.at[halves], axis=0, weights=sizes)
        self.seen[halves] = self.frame
        return [whole]

    def _wait(self, heads: np.ndarray) -> np.ndarray:
        return self.frame - self.seen[heads]

    def _expect(self, heads: np.ndarray) -> np.ndarray:
        return (
            self.at[heads] + self.persistence * self._wait(heads)[:, None] * self.velocities[heads]
        )

    def _near(self, these: np.ndarray, among: np.ndarray) -> np.ndarray:
        ranks = range(1, min(_NEAREST, len(among)) + 1)
        return KDTree(among * self.stretch).query(these * self.stretch, ranks)[1]

    def _find_jump(self, expected: np.ndarray, found: np.ndarray) -> np.ndarray:
        """How far the stage moved: by an offset that far more objects share than share none."""
        voters, none = expected[:: 1 + len(expected) // _VOTERS], np.zeros(found.shape[1])
        offsets = np.vstack([none, *(found[self._near(voters, found)] - voters[:, None])])
        reach = 2 * np.exp(self.steps.shares @ np.log(self.steps.widths))
        agree = cdist(offsets, offsets) <= reach
        votes = agree.sum(axis=1)
        is_clear = votes.max() > votes[0] + 3 * np.sqrt(votes[0])
        return offsets[agree[votes.argmax()]].mean(axis=0) if is_clear else none

    def _compare(self, old: np.ndarray, young: np.ndarray) -> tuple[np.ndarray, ...]:
        """The change in size and in brightness, and whether the image's edge cuts either object."""
        changes = ((own[young] - own[old])[:, None] for own in (self.sizes, self.light))
        return *changes, self.is_cut[old] | self.is_cut[young]

    def _score_step(self, heads: np.ndarray, offsets: np.ndarray, blur: ArrayLike) -> np.ndarray:
        """The log odds that a track was seen again at this offset from where it was expected."""
        density = self.steps.score(offsets * self.stretch, self._wait(heads), blur)
        by_chance = np.log(self.arrivals / self.room / self.stretch.prod())
        return density + _SEEN_AGAIN[self._wait(heads) - 1] - by_chance

    def _score_links(self, old: np.ndarray, young: np.ndarray) -> np.ndarray:
        grown, faded, is_cut = self._compare(old, young)
        alike = np.where(is_cut, self.cut_growth.score(grown), self.growth.score(grown))
        alike += self.fading.score(faded) + np.log(self.variety.prod())
        return alike + self._score_step(old, self.places[young] - self._expect(old), 0)

    def _score_divisions(self, parent: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Daughters are alike, share their parent's size, and lie on either side of it."""
        places, sizes, width = self.places, self.sizes, self.widths[parent]
        apart = np.maximum(np.linalg.norm(places[a] - places[b], axis=1), 0.1 * width)
        shell = np.pi / 4 * (2 * apart) ** places.shape[1]
        loose = np.where(self.is_cut[a] | self.is_cut[b], 2, 1)
        return (
            self._score_step(parent, (places[a] + places[b]) / 2 - self._expect(parent), width / 10)
            + np.log(self.divisions * self.room / self.arrivals / shell)
            + _log_normal(np.log(apart / width), 0.35)
            + _log_normal(np.logaddexp(sizes[a], sizes[b]) - sizes[parent], 0.3 * loose)
            + _log_normal(sizes[a] - sizes[b], 0.25 * loose)
            + 2 * np.log(max(self.variety[0], 2))
        )

    def _score_joins(self, whole: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Two that touch have their centre of mass on the object, and together its size."""
        both, between = (
            np.logaddexp(self.sizes[a], self.sizes[b]),
            self._expect(b) - self._expect(a),
        )
        centre = self._expect(a) + between * np.exp(self.sizes[b] - both)[:, None]
        apart = 2 * np.linalg.norm(between, axis=1) / (self.widths[a] + self.widths[b])
        return (
            self._score_step(a, self.places[whole] - centre, self.widths[whole] / 20)
            + _SEEN_AGAIN[self._wait(b) - 1]
            - (np.maximum(apart - 1, 0) / 0.4) ** 2 / 2
            + _log_normal(self.sizes[whole] - both, 0.15)
            + np.log(_JOINING * max(self.variety[0], 2))
        )

    def undo_brief_divisions(self) -> None:
        """Where a daughter does not last, its sister is the parent going on."""
        tracks, parents, names = self.tracks, self.parents, np.arange(len(self.tracks))
        counts, daughters = np.bincount(tracks), np.flatnonzero(parents >= 0)
        last = pd.Series(names).groupby(tracks).max()[daughters].to_numpy()
        needed = _SHORTEST_DAUGHTER - self.is_cut[last]  # one at the edge may have left
        lasts = (counts[daughters] >= needed) | (self.frames[last] == self.frame)
        lasts &= 2 * counts[daughters] > self.frames[last] - self.frames[daughters]
        for parent in np.unique(parents[daughters[~lasts]]):
            sisters = daughters[parents[daughters] == parent]
            names[sisters[counts[sisters].argmax()]], parents[sisters] = names[parent], -1
        self.tracks, self.parents = names[tracks], np.r_[names, -1][parents]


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


def _list_triples(wholes: np.ndarray, near: np.ndarray) -> np.ndarray:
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


def add_tracks(table: pd.DataFrame, may_divide: bool) -> None:
    """Insert `track`, from 1, and `parent_track`, which is 0 but for a daughter."""
    tracks = parents = np.zeros(0, int)
    if len(table):
        tracker = Tracker(table, may_divide)
        for _ in range(_ROUNDS):
            with aside():
                tracker.follow(_ROWS_TO_LEARN_FROM)
            tracker.learn()
        tracker.follow(len(table))
        tracker.undo_brief_divisions()
        tracks, parents = tracker.tracks, tracker.parents[tracker.tracks]
    for name, own in ("parent_track", parents), ("track", tracks):
        numbers = np.searchsorted(np.unique(tracks), own, side="right")
        table.insert(table.columns.tolist().index("frame") + 1, name, numbers)


def tabulate_tracks(table: pd.DataFrame, unit: str | None, time_step: float | None) -> pd.DataFrame:
    """A row for each track. Times are in seconds if the image states them, and else in frames."""
    track, axes = table["track"], [name for name in table if name.startswith("centroid_")]
    groups, time_unit = table.groupby(track), "s" if time_step else "frame"
    first, last, unit = groups.first(), groups.last(), unit or "px"
    duration = (last["frame"] - first["frame"]) * (time_step or 1.0)
    path = np.sqrt((groups[axes].diff() ** 2).sum(axis=1)).groupby(track).sum()
    tracks = first[["parent_track"]].assign(
        first_frame=first["frame"],
        last_frame=last["frame"],
        count=groups.size(),
        duration=duration,
        path_length=path,
        speed=path / duration.where(duration > 0),
        displacement=np.linalg.norm(last[axes] - first[axes], axis=1),
        divisions=first.index.isin(first["parent_track"]).astype(int),
        time_unit=time_unit,
    )
    lengths = dict.fromkeys(["path_length", "displacement"], unit)
    tracks.attrs["units"] = lengths | {"duration": time_unit, "speed": f"{unit}/{time_unit}"}
    return tracks.reset_index()
