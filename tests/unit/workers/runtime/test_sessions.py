"""The session state machine, and its commands and writes."""

import pickle
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest

from schemas.events import IncidentRecord
from schemas.incidents import Score
from schemas.rules import Rules
from schemas.streams import get_utc_now
from tests.support.gateway import create_incident
from tests.unit.workers.runtime.support import (
    ENCODER,
    LEASE,
    build_model,
    create_camera_start,
    create_config,
    create_sample,
    create_upload_start,
    filter_by_type,
    review_window,
)
from workers.detection.marks import embed_mark
from workers.runtime.watch import camera_session, commands, writes
from workers.runtime.watch.assignment import MAX_UPLOAD_CRASHES
from workers.runtime.watch.camera_session import CameraSession
from workers.runtime.watch.effects import OpenSource, RequestClip, SourceAction
from workers.runtime.watch.session import EmbeddedSample, SessionState
from workers.runtime.watch.upload_session import UploadSession
from workers.types import SamplingConfig
from workers.video.pool.messages import CameraOffline, CameraOnline, ClipReady, FileEnded, FileSource, SamplesDropped


class SessionDriver:
    """Starts a session, and accumulates its effects."""

    def __init__(self, start, clock, review="off"):
        session_type = CameraSession if isinstance(start, commands.StartCamera) else UploadSession
        self.session = session_type(start, create_config(review), clock)
        self.clock = clock
        self.writes = []
        self.requests = []
        self.t = 0.0
        self.send_message(start)

    def send_message(self, message):
        effects = self.session.handle_message(message)
        self.writes += effects.writes
        self.requests += effects.pool_requests
        return effects

    def play_colour(self, colour, duration_s):
        for _ in range(round(duration_s * 2)):
            sample = create_sample(self.t, colour)
            self.send_message(EmbeddedSample(sample, ENCODER.embed_images(sample.images)))
            self.t += 0.5

    def play_incident(self):
        self.play_colour("grey", 3)
        self.play_colour("red", 3)

    def advance_clock(self, duration_s):
        self.clock.now += duration_s
        return self.send_message(commands.Tick(LEASE))

    def answer_windows(self):
        for write in self.find_writes(writes.SubmitWindow):
            self.send_message(commands.ApplyVerdict(LEASE, review_window(write.window)))

    def deliver_clips(self):
        for request in filter_by_type(self.requests, RequestClip):
            self.send_message(ClipReady(request.incident_id, b"mp4"))

    def find_writes(self, write_type):
        return filter_by_type(self.writes, write_type)

    def list_update_kinds(self):
        return [write.update.kind for write in self.find_writes(writes.SaveIncident)]

    def list_write_types(self):
        return [type(write) for write in self.writes]


def start_camera(clock, review="off", **fields):
    camera = SessionDriver(create_camera_start(**fields), clock, review)
    camera.send_message(CameraOnline())
    return camera


def start_upload(clock, review="off", **fields):
    upload = SessionDriver(create_upload_start(**fields), clock, review)
    upload.send_message(commands.OpenFile(LEASE, Path("video.mp4")))
    return upload


def test_camera_start_opens_source_and_saves_scores_of_previous_owner(clock):
    scores = (Score(t=1, score=0.1, classes={}),)
    camera = start_camera(clock, recent_scores=scores, calibration=b"damaged")
    assert [type(request) for request in camera.requests] == [OpenSource]
    assert [write.scores for write in camera.find_writes(writes.WriteScores)] == [scores]
    assert [write.status.state for write in camera.find_writes(writes.SetStatus)] == ["connecting", "running"]


def test_camera_is_busy_from_alert_until_incident_closes_and_clip_arrives(clock):
    camera = start_camera(clock)
    assert not camera.session.is_busy
    camera.play_incident()
    camera.play_colour("grey", 10)
    assert (camera.list_update_kinds()[0], camera.list_update_kinds()[-1]) == ("opened", "closed")
    assert camera.session.is_busy
    camera.deliver_clips()
    assert not camera.session.is_busy
    write_types = camera.list_write_types()
    assert write_types.index(writes.WriteObservations) < write_types.index(writes.AttachObservations)


def test_open_incident_can_be_marked_from_the_observations_that_are_written_with_its_alert(clock):
    camera = start_camera(clock)
    camera.play_incident()
    incident = camera.find_writes(writes.SaveIncident)[-1].update.incident
    observations = camera.find_writes(writes.WriteObservations)[-1].observations
    camera.send_message(commands.SetMarks(LEASE, (embed_mark(incident, None, observations),)))
    camera.play_colour("red", 4)
    assert (camera.list_update_kinds()[-1], camera.list_update_kinds().count("opened")) == ("closed", 1)


@pytest.mark.parametrize("message", [CameraOffline("timeout"), commands.Reconnect(LEASE, "rtsp://other.invalid/")])
def test_interruption_closes_incident(clock, message):
    camera = start_camera(clock)
    camera.play_incident()
    camera.send_message(message)
    assert (camera.list_update_kinds()[-1], camera.session.state) == ("closed", SessionState.RUNNING)


def test_paused_camera_keeps_lease_until_verdicts_and_clips_arrive(clock):
    camera = start_camera(clock, review="auto")
    camera.play_incident()
    camera.send_message(commands.Pause(LEASE))
    assert SourceAction.CLOSE in camera.requests
    for deliver_pending in (camera.answer_windows, camera.deliver_clips):
        camera.advance_clock(1)
        assert camera.session.state is SessionState.DRAINING
        deliver_pending()
    camera.advance_clock(1)
    assert (camera.session.state, camera.list_write_types()[-1]) == (SessionState.CLOSED, writes.ReleaseLease)
    assert camera.find_writes(writes.SaveIncident)[-1].update.incident.status == "confirmed"


def test_draining_camera_resumes(clock):
    camera = start_camera(clock)
    camera.send_message(commands.Pause(LEASE))
    effects = camera.send_message(commands.Reconfigure(LEASE, camera.session.stream, build_model()))
    assert ([type(request) for request in effects.pool_requests], camera.session.state) == (
        [OpenSource],
        SessionState.RUNNING,
    )


def test_window_without_verdict_times_out(clock):
    camera = start_camera(clock, review="auto")
    camera.play_incident()
    assert not camera.advance_clock(camera_session.VERDICT_TIMEOUT_S).counter_increments
    assert ("windows_dropped", 1) in camera.advance_clock(1).counter_increments


def test_duplicate_verdict_has_no_effect(clock):
    camera = start_camera(clock, review="auto")
    camera.play_incident()
    camera.answer_windows()
    write_count = len(camera.writes)
    camera.answer_windows()
    assert len(camera.writes) == write_count


def test_failed_camera_ignores_samples_and_releases_lease_after_cooldown(clock):
    camera = start_camera(clock)
    camera.send_message(commands.Fail(LEASE, "a fault"))
    assert (camera.session.state, camera.session.status.error) == (SessionState.COOLDOWN, "a fault")
    camera.writes.clear()
    camera.play_incident()
    camera.advance_clock(camera_session.COOLDOWN_S - 1)
    assert camera.writes == []
    camera.advance_clock(1)
    assert (camera.session.state, camera.list_write_types()) == (SessionState.CLOSED, [writes.ReleaseLease])


def test_release_flushes_everything_first_and_only_clips_follow(clock):
    camera = start_camera(clock)
    camera.play_incident()
    camera.writes.clear()
    camera.send_message(commands.Release(LEASE))
    assert {writes.SaveIncident, writes.WriteScores, writes.WriteCalibration} < set(camera.list_write_types())
    assert camera.list_write_types()[-1] is writes.ReleaseLease
    camera.writes.clear()
    camera.send_message(commands.Release(LEASE))
    camera.play_incident()
    camera.deliver_clips()
    assert camera.list_write_types() == [writes.AttachClip]


def test_abandoned_camera_writes_only_its_scores(clock):
    camera = start_camera(clock)
    camera.play_incident()
    effects = camera.send_message(commands.Abandon(LEASE))
    assert [type(write) for write in effects.writes] == [writes.WriteScores, writes.DeleteOrphanedHistory]
    assert (effects.pool_requests, camera.session.state) == ([SourceAction.CLOSE], SessionState.CLOSED)


def test_overload_flag_expires(clock):
    camera = start_camera(clock)
    camera.send_message(SamplesDropped(3))
    assert (camera.session.status.overloaded, camera.session.status.dropped) == (True, 3)
    camera.advance_clock(camera_session.OVERLOAD_TTL_S + camera_session.STATUS_INTERVAL_S)
    assert (camera.session.status.overloaded, camera.session.status.dropped) == (False, 3)


def test_sampling_config_is_sent_only_when_zones_change(clock):
    camera = start_camera(clock)
    stream = camera.session.stream
    assert not camera.send_message(commands.Reconfigure(LEASE, stream, build_model("a blue screen"))).pool_requests
    rules = Rules(zones=[[(0, 0), (1, 0), (1, 1)]])
    effects = camera.send_message(
        commands.Reconfigure(LEASE, stream.model_copy(update={"rules": rules}), build_model())
    )
    assert effects.pool_requests == [SamplingConfig(ENCODER.input_px, rules.zones)]


def test_camera_writes_are_frozen_and_serializable(clock):
    camera = start_camera(clock, review="auto")
    camera.play_incident()
    camera.deliver_clips()
    camera.send_message(commands.Release(LEASE))
    alert_writes = [write for write in camera.writes if "alerts" in write.route]
    assert pickle.loads(pickle.dumps(alert_writes)) == alert_writes
    for write in camera.writes:
        with pytest.raises(FrozenInstanceError):
            write.target = None


def test_commands_are_frozen_and_hide_credentials():
    for command in (create_camera_start(), commands.Reconnect(LEASE, "rtsp://viewer:secret@camera.invalid/")):
        assert "secret" not in repr(command)
    with pytest.raises(FrozenInstanceError):
        commands.Pause(LEASE).lease = None


def test_upload_fetches_file_before_opening_it(clock):
    fetch, open_source = start_upload(clock).requests
    assert (fetch, open_source.source) == (SourceAction.FETCH, FileSource(Path("video.mp4")))


def test_upload_finishes_after_last_verdict(clock):
    upload = start_upload(clock, review="auto")
    upload.play_incident()
    upload.send_message(FileEnded(5.6, 5.6))
    assert (upload.session.state, upload.session.is_busy) == (SessionState.DRAINING, False)
    assert not upload.find_writes(writes.FinalWrite)
    upload.answer_windows()
    final_types = [writes.DeleteTemporaryData, writes.AdjustScores, writes.FinishUpload, writes.CloseUploadFile]
    assert (upload.session.state, upload.list_write_types()[-4:]) == (SessionState.CLOSED, final_types)
    incident = upload.find_writes(writes.SaveIncident)[-1].update.incident
    assert (incident.status, incident.end_s) == ("confirmed", 5.6)
    assert [write.incident_id for write in upload.find_writes(writes.CutClip)] == [incident.id]


def test_restarted_upload_keeps_stored_verdict_and_deletes_obsolete_incidents(clock):
    first_run = start_upload(clock)
    first_run.play_incident()
    incident = first_run.find_writes(writes.SaveIncident)[0].update.incident
    record = IncidentRecord.model_construct(**dict(incident) | {"status": "confirmed", "has_clip": True})
    upload = start_upload(clock, stored_incidents=(record, record.model_copy(update={"id": "obsolete"})))
    upload.play_incident()
    assert upload.list_update_kinds() == []
    upload.send_message(FileEnded(6, 6))
    [update] = [write.update for write in upload.find_writes(writes.SaveIncident)]
    assert (update.kind, update.incident.id, update.incident.status) == ("closed", incident.id, "confirmed")
    assert [write.incident_id for write in upload.find_writes(writes.DeleteIncident)] == ["obsolete"]
    assert not upload.find_writes(writes.CutClip)


def test_upload_with_too_many_crashes_fails_unread(clock):
    upload = start_upload(clock, crash_count=MAX_UPLOAD_CRASHES)
    assert "not retried" in upload.find_writes(writes.FinishUpload)[0].status.error
    assert upload.requests == [SourceAction.CLOSE]


def test_upload_progress_resets_crash_count(clock):
    upload = start_upload(clock)
    for expected_count in (0, 1):
        upload.play_colour("grey", 4)
        upload.advance_clock(1)
        assert len(upload.find_writes(writes.ResetCrashCount)) == expected_count
    assert upload.session.status.analysed_s == 7.5


def test_paused_upload_releases_lease_and_file_without_finishing(clock):
    effects = start_upload(clock).send_message(commands.Pause(LEASE))
    assert [type(write) for write in effects.writes] == [writes.CloseUploadFile, writes.ReleaseLease]


def test_reanalysed_incident_with_a_shifted_start_keeps_the_stored_id(clock):
    fields = {"stream_name": "door", "created_at": get_utc_now(), "has_clip": True}
    record = IncidentRecord(**dict(create_incident("stored", label="a red screen", start_s=4, end_s=5)), **fields)
    upload = start_upload(clock, stored_incidents=(record,))
    upload.play_incident()
    upload.send_message(FileEnded(6, 6))
    assert [write.update.incident.id for write in upload.find_writes(writes.SaveIncident)] == ["stored"]
    assert [write.incident_id for write in upload.find_writes(writes.CutClip)] == ["stored"]
    assert not upload.find_writes(writes.DeleteIncident)


@pytest.mark.parametrize("is_rejected", [True, False])
def test_only_a_rejected_file_is_deleted(clock, is_rejected):
    upload = start_upload(clock)
    upload.send_message(FileEnded(0, 0, "it failed", is_rejected=is_rejected))
    assert bool(upload.find_writes(writes.DeleteUploadFile)) == is_rejected


def test_failed_reanalysis_deletes_nothing(clock):
    record = IncidentRecord(**dict(create_incident()), stream_name="door", created_at=get_utc_now())
    upload = start_upload(clock, stored_incidents=(record,))
    upload.send_message(FileEnded(0, 0, "the file cannot be opened", is_rejected=True))
    assert not upload.find_writes(writes.DeleteIncident | writes.DeleteUploadFile | writes.DeleteHistory)


def test_reanalysis_of_a_damaged_file_deletes_obsolete_incidents_up_to_its_last_frame(clock):
    fields = {"stream_name": "door", "created_at": get_utc_now()}
    records = [IncidentRecord(**dict(create_incident(str(t), start_s=t, end_s=t + 1)), **fields) for t in (15, 25)]
    upload = start_upload(clock, stored_incidents=tuple(records))
    upload.send_message(FileEnded(30, 10, "the file ends early", lost_s=10))
    assert [write.incident_id for write in upload.find_writes(writes.DeleteIncident)] == ["15"]
