"""Read saved metrics of a known form."""

from collections.abc import Callable

from parsers.files import limits, streams
from parsers.files.streams import Stream
from parsers.metrics import grafana
from parsers.metrics.answers import AnswerReader
from parsers.metrics.collector import Collector
from parsers.metrics.exposition import ExpositionReader
from parsers.metrics.forms import Form
from parsers.records.sources import FileError, Records


def read_metrics(
    form: Form,
    source: str,
    stream: Stream,
    records: Records,
    formats: dict[str, None],
    read_rest: Callable[[Stream], None],
) -> None:
    """Add the metrics to `records` and their form to `formats`. Whatever else a paste holds goes to `read_rest`."""
    collector = Collector(source)
    try:
        if form is Form.TEXT:
            read_rest(rest := streams.from_blocks(ExpositionReader(collector).other_lines(stream)))
            if rest.failure:
                raise limits.UnreadableError(rest.failure)
        elif form is Form.GRAFANA:
            grafana.read_csv(collector, stream.read(limits.DOCUMENT_BYTES))
            if stream.peek(1):
                raise limits.past(f"{limits.DOCUMENT_BYTES >> 20} MiB in one CSV file of metrics")
        else:
            read_rest(streams.from_blocks(iter(AnswerReader(collector).read(stream))))
    finally:
        series, samples = collector.finish()
        if series:
            formats[form.value] = None
            records.series += series
            records.samples.append(samples)
        if formats:
            records.problems += (FileError(source, what) for what in dict.fromkeys(collector.remarks))
        else:
            records.problems.append(FileError(source, _why_nothing(collector), skipped=True))


def _why_nothing(collector: Collector) -> str:
    if collector.remarks:
        return collector.remarks[0]
    if collector.seen:
        return "holds metrics, but no memory or disk series of cAdvisor and no pod series of kube-state-metrics"
    return "is an answer from a metrics server that holds no series"
