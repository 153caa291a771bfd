"""Writes and reads event files with TensorBoard's own code."""

import io

from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray

NAME = "events.out.tfevents.1700000000.host"
EPOCH = 1_700_000_000


def records(*events):
    out = io.BytesIO()
    for event in events:
        RecordWriter(out).write(event.SerializeToString())
    return out.getvalue()


def event(step, summary):
    return Event(wall_time=EPOCH + step / 4, step=step, summary=summary)


def simple(tag, step, value):
    """As PyTorch writes a scalar."""
    return event(step, Summary(value=[Summary.Value(tag=tag, simple_value=value)]))


def tensor(tag, step, value):
    """As TensorBoard and TensorFlow 2 do."""
    return event(step, scalar_pb(tag, value))


def start(step):
    return Event(wall_time=EPOCH, step=step, session_log=SessionLog(status=SessionLog.START))


def scalars(run_folder):
    """What TensorBoard shows: for each tag, its steps and values."""
    reader = plugin_event_accumulator.EventAccumulator(str(run_folder), {"tensors": 0}).Reload()
    return {
        tag: [(e.step, make_ndarray(e.tensor_proto).item()) for e in reader.Tensors(tag)]
        for tag in reader.PluginTagToContent("scalars")
    }
