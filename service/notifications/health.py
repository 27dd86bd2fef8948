"""Delivery problems, for the readiness check."""

from schemas.storage import Store


def list_channel_problems(store: Store) -> list[str]:
    """Return one message for each kind of problem. None names a channel, because `/readyz` is public."""
    channels = store.channels.list_all()
    statuses = store.channels.get_statuses([channel.id for channel in channels])
    failing = [status for channel, status in zip(channels, statuses, strict=True) if channel.enabled and status.error]
    problems = []
    if failing:
        subject = "channel is" if len(failing) == 1 else "channels are"
        waiting_count = sum(status.waiting for status in failing)
        backlog = f", with {_format_alert_count(waiting_count)} waiting" if waiting_count else ""
        problems.append(f"{len(failing)} notification {subject} failing{backlog}.")
    if dropped_count := sum(status.dropped_unacknowledged for status in statuses):
        problems.append(f"Notification channels have dropped {_format_alert_count(dropped_count)}.")
    return problems


def _format_alert_count(count: int) -> str:
    return f"{count:,} {'alert' if count == 1 else 'alerts'}"
