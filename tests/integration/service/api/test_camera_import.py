import json

import pytest

from schemas.storage.key_registration import LOST_URL

CSV_TEXT = 'name,url,username,password\nCafé,rtsp://127.0.0.1:9/a,admin,"p,w;1"\nYard,rtsp://127.0.0.1:9/b,,\n'
EXPECTED_CAMERAS = [("Café", "rtsp://admin:p%2Cw%3B1@127.0.0.1:9/a"), ("Yard", "rtsp://127.0.0.1:9/b")]
FILE_VARIANTS = {
    "clean": CSV_TEXT.encode(),
    "excel": ("sep=;\r\n" + CSV_TEXT.replace(",", ";").replace("p;w", "p,w").replace("\n", "\r\n")).encode("utf-8-sig"),
    "unicode text": CSV_TEXT.replace(",", "\t").replace("p\tw", "p,w").encode("utf-16"),
    "windows-1252": CSV_TEXT.encode("cp1252"),
    "pasted": f"```csv\n{CSV_TEXT}```\n".encode(),
    "old mac": CSV_TEXT.replace("\n", "\r").encode(),
    "title and blanks": ("Our cameras,,,\n,,,\n" + CSV_TEXT.replace("\n", "\n\n")).encode(),
    "other headings": CSV_TEXT.replace("name,url,username", " Camera Name , RTSP URL ,User").encode(),
    "json": json.dumps(
        [
            {"Name": "Café", "url": "rtsp://127.0.0.1:9/a", "user": "admin", "password": "p,w;1"},
            {"name": "Yard", "url": "rtsp://127.0.0.1:9/b", "password": None, "remarks": "new"},
        ]
    ).encode(),
}


def list_cameras(store):
    return [(stream.name, store.streams.get_source_url(stream.id)) for stream in store.streams.list_all()]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_common_file_variants_are_imported(api, store, variant):
    assert api.post("/streams/import", content=FILE_VARIANTS[variant]).status_code == 201
    assert list_cameras(store) == EXPECTED_CAMERAS


def test_importing_again_adds_only_new_cameras(api, store):
    api.post("/streams/import", files={"file": CSV_TEXT.encode()})
    response = api.post("/streams/import", content="# more\nrtsp://127.0.0.1:9/b\n\nrtsp://127.0.0.1:9/c\n").json()
    assert (len(response["streams"]), response["skipped"], len(list_cameras(store))) == (1, ["line 2"], 3)


def test_ignored_columns_are_reported(api):
    response = api.post("/streams/import", content="url,Passwort\nrtsp://127.0.0.1:9/a,x\n")
    assert response.json()["ignored_columns"] == ["Passwort"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV_TEXT + "Gate,http://127.0.0.1:9/c,,\n", "line 4: a camera URL must begin"),
        (CSV_TEXT + "Gate,,,\n", "line 4: url"),
        (CSV_TEXT + "Gate,rtsp://127.0.0.1:9/c,admin,p,w\n", "line 4 has more cells"),
        (CSV_TEXT + 'Gate,rtsp://127.0.0.1:9/c,admin,"pw\nRoof,rtsp://127.0.0.1:9/d,,\n', "quote"),
        (CSV_TEXT.partition("\n")[2], "headings"),
        (CSV_TEXT.encode() + b"\x81", "UTF-8"),
        ("url,link\n", "two columns"),
        ("name,url\n", "no camera"),
        ('{"url": 1}', "list of cameras"),
    ],
)
def test_an_error_is_reported_and_nothing_is_added(api, store, content, cause):
    response = api.post("/streams/import", content=content)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert not list_cameras(store)


@pytest.mark.parametrize(
    ("old_url", "new_url"),
    [
        ("rtsp://admin:wrong@127.0.0.1:9/a", "rtsp://admin:right@127.0.0.1:9/a"),
        ("rtsp://amdin:pw@127.0.0.1:9/a", "rtsp://admin:pw@127.0.0.1:9/a"),
        ("rtsp://127.0.0.1:9/a", "rtsp://admin:pw@127.0.0.1:9/a"),
        ("rtsp://127.0.0.1:9/a?user=u&pwd=wrong&channel=1", "rtsp://127.0.0.1:9/a?user=u&pwd=right&channel=1"),
        ("rtsp://127.0.0.1:9/user=u_password=a_b_channel=1", "rtsp://127.0.0.1:9/user=u_password=c_channel=1"),
    ],
)
def test_importing_corrected_credentials_updates_the_camera(api, store, old_url, new_url):
    (camera,) = api.post("/streams/import", content=old_url).json()["streams"]
    api.patch(f"/streams/{camera['id']}", json={"name": "Renamed", "paused": True}).raise_for_status()
    response = api.post("/streams/import", content=new_url).json()
    assert list_cameras(store) == [("Renamed", new_url)]
    assert (response["streams"], response["updated"], response["skipped"]) == ([], ["line 1"], [])
    stream = store.streams.get(camera["id"])
    assert (stream.paused, stream.source_version) == (True, 2)


@pytest.mark.parametrize("path", ["a?user=u&pwd=p&channel=", "user=u_password=p_channel=", "a?bypass="])
def test_another_channel_of_a_recorder_is_a_new_camera(api, store, path):
    urls = [f"rtsp://127.0.0.1:9/{path}{channel}" for channel in (1, 2)]
    for url in urls:
        api.post("/streams/import", content=url)
    assert [source for _, source in list_cameras(store)] == urls


@pytest.mark.parametrize("username", ["", "admin"])
def test_a_row_without_a_password_does_not_erase_the_stored_one(api, store, username):
    api.post("/streams/import", content=CSV_TEXT)
    response = api.post("/streams/import", content=f"url,user\nrtsp://127.0.0.1:9/a,{username}")
    assert (response.json()["skipped"], list_cameras(store)) == (["line 2"], EXPECTED_CAMERAS)


def test_cameras_that_share_a_url_are_updated_separately(api, store):
    template = "name,url,user,password\n" + "".join(f"{name},rtsp://127.0.0.1:9/a,{name},{{}}\n" for name in "ab")
    api.post("/streams/import", content=template.format("one", "two"))
    for passwords in [("one", "three"), ("four", "three"), ("five", "six")]:
        api.post("/streams/import", content=template.format(*passwords))
        pairs = zip("ab", passwords, strict=True)
        assert list_cameras(store) == [(name, f"rtsp://{name}:{password}@127.0.0.1:9/a") for name, password in pairs]


def test_only_new_cameras_count_towards_the_stream_limit(api, store, monkeypatch):
    monkeypatch.setattr("service.api.routes.camera_import.MAX_STREAMS", 2)
    api.post("/streams/import", content=CSV_TEXT)
    assert api.post("/streams/import", content=CSV_TEXT.replace("p,w", "new")).json()["updated"] == ["line 2"]
    assert api.post("/streams/import", content=CSV_TEXT + "Gate,rtsp://127.0.0.1:9/c,,").status_code == 409
    assert "new" in list_cameras(store)[0][1]


def test_importing_again_restores_urls_that_were_discarded_with_a_lost_key(api, store):
    for stream in api.post("/streams/import", content=CSV_TEXT).json()["streams"]:
        store.streams.update(stream["id"], lambda config: config, f"rtsp://127.0.0.1:9/{LOST_URL}")
    header, *rows = CSV_TEXT.splitlines()
    response = api.post("/streams/import", content="\n".join([header, *reversed(rows)]))
    assert (response.json()["updated"], list_cameras(store)) == (["line 2", "line 3"], EXPECTED_CAMERAS)


@pytest.mark.parametrize(("paths", "updated"), [(["a"], ["line 1"]), (["a", "b"], [])])
def test_a_lost_url_is_restored_without_a_name_only_if_its_host_has_one_camera(api, store, paths, updated):
    text = "\n".join(f"rtsp://admin:secret@127.0.0.1:9/{path}" for path in paths)
    for stream in api.post("/streams/import", content=text).json()["streams"]:
        store.streams.update(stream["id"], lambda config: config, f"rtsp://127.0.0.1:9/{LOST_URL}")
    assert api.post("/streams/import", content=text).json()["updated"] == updated
