import pytest

from tests.support.chat_server import ChatServer


@pytest.fixture
def chat(monkeypatch):
    monkeypatch.setattr("airflow_skew.provider.delivery._BACK_OFF_SECONDS", (0.01,) * 3)
    with ChatServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def slack(chat):
    from airflow_skew import SlackSkewNotifier

    return lambda **options: SlackSkewNotifier(slack_webhook_conn_id="slack", **options)


@pytest.fixture
def dingtalk(chat):
    from airflow_skew import DingTalkSkewNotifier

    return lambda **options: DingTalkSkewNotifier(dingtalk_conn_id="dingtalk", **options)


@pytest.fixture(params=["slack", "dingtalk"])
def notifier(request):
    """Makes each kind of notifier in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def unwritable_history(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AIRFLOW__SKEW__HISTORY_LOCATION", str(tmp_path / "file" / "history"))
