"""What Segment Image and Cluster Points share: their tabs, above Run."""

from collections.abc import Callable
from functools import cache, partial

from magicgui.widgets import Widget
from napari.layers import Layer

import napari_density as nd
from napari_density.layers.samples import sample_path
from napari_density.model.settings import Task
from napari_density.widgets.controls import Fold, Group, button, delay, page, plain, switch
from napari_density.widgets.explore_tab import ExploreTab, Page, PlotPage
from napari_density.widgets.files_tab import FilesTab
from napari_density.widgets.forms import MethodForms
from napari_density.widgets.live_preview import LivePreview
from napari_density.widgets.panel import Panel, SetupT, shows_errors
from napari_density.widgets.picker import SourcePicker
from napari_density.widgets.report_pages import ComparePage, ResolutionPage
from napari_density.widgets.run_bar import Job
from napari_density.widgets.table_tab import TableTab

_PAINTING_MILLISECONDS = 500


class Workbench(Panel[SourcePicker, SetupT]):
    """Set up a run, look into its parameters, read its table, and save it or repeat it."""

    def __init__(self, picker: SourcePicker, setup: type[SetupT]) -> None:
        super().__init__(picker, setup)
        self.methods, self._origin = MethodForms(self.setup), plain()
        forget = button("Forget", "Stop using the loaded settings.", self.setup.forget)
        self.banner = Group(self._origin, Group(forget, across=True))
        self.keep = switch("Keep earlier", "Give each run new layers, and hide the earlier ones.")
        reset = button("Reset all", "Leave every field to the data again.", self.setup.forget)
        more = self.options.more, self.keep, reset
        self.more = Fold("More options", "What else to allow for, or to measure.", *more)
        self.explain, self.resolution = PlotPage(self), ResolutionPage(self)
        self.comparison = ComparePage(self)
        self.explore = ExploreTab(self.explain, self.resolution, self.comparison)
        self.table, self.files, self.preview = TableTab(self), FilesTab(self), LivePreview(self)
        self.bar.switches.append(self.preview.switch)
        self.painting = delay(self, _PAINTING_MILLISECONDS, self._after_painting)
        self.session.painted.connect(self._on_painted)
        self.tabs.currentChanged.connect(self._on_page)
        self.explore.which.changed.connect(self._on_page)

    def lay_out(self, method: Widget, *extra_tabs: tuple[Widget, str, str]) -> None:
        """Add the tabs, and start to follow the viewer."""
        first = page(self.picker, self.banner, self.options, method, self.more)
        self.add_tab(first, "Set up", "The layer, what to find in it, and how.")
        self.add_tab(self.explore, "Explore", "Choose parameters by eye, or compare methods.")
        self.add_tab(self.table, "Table", "Sort, filter and export what was found.")
        for tab in extra_tabs:
            self.add_tab(*tab)
        self.add_tab(self.files, "Files", "Save results and settings, or run a whole folder.")
        self.open()
        if hasattr(self.viewer, "window"):  # a bare ViewerModel is a script's or a test's
            precompile(self.setup.options_kind.task)

    def refresh(self) -> None:
        super().refresh()
        self.methods.refresh()
        self.banner.visible = self.setup.loaded is not None
        self._origin.value = self.setup.loaded.banner if self.setup.loaded else ""
        self.comparison.list_truths(list(self.viewer.layers) if self.is_open else [])

    def list_layers(self, layers: list[Layer]) -> None:
        super().list_layers(layers)
        self.comparison.list_truths(layers)

    @property
    def _page(self) -> Page | None:
        return self.explore.which.value if self.tabs.currentWidget() is self.explore else None

    def open_page(self, kind: type[Page]) -> None:
        self.explore.which.value = self.explore.findChild(kind)
        self.tabs.setCurrentWidget(self.explore)

    def _on_page(self) -> None:
        self.bar.run.text = (self._page and self._page.run_text) or "Run"
        if self._page is self.explain:
            self.explain.draw_if_outdated()

    def press_run(self) -> None:
        (self._page if self._page and self._page.run_text else self).run()

    @shows_errors
    def run(self) -> None:
        """Segment or cluster the picked layer."""
        work, then = self.session.plan_run(self.picker.read_source(), self.keep.value)

        def show(answer: object) -> None:
            self.preview.clear()
            then(answer)
            self.preview.clear()  # new layers can move the view, which would ask for another

        self.start_on_layer(work, show)

    @shows_errors
    def after_edits(self, action: Callable[[], object]) -> None:
        self.session.refuse_edited_points()
        self._follow_edits(action)

    def _follow_edits(self, action: Callable[[], object]) -> None:
        def go_on(then: Callable[[object], object], measured: object) -> None:
            then(measured)
            self.bar.say("Measured again after your edits.")
            self._follow_edits(action)  # there may be more by now

        if step := self.session.plan_remeasuring():
            self.start(step.work, partial(go_on, step.then))
        else:
            action()

    def _on_painted(self) -> None:
        if self.is_open:
            self.painting.start()

    def _after_painting(self) -> None:
        if self.bar.busy:
            self.painting.start()
        else:
            self._follow_edits(lambda: None)


@cache
def precompile(task: Task) -> Job:
    """Run the task on a sample in the background, once in a process. Its answer is dropped.

    A run that starts meanwhile waits only for the kernels that are still missing.
    """
    if task == "segment":
        return Job(lambda: nd.segment(sample_path("nuclei_2d")).n_clusters)
    return Job(lambda: nd.cluster(sample_path("localisations")).n_clusters)
