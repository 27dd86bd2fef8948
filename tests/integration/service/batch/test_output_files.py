from service.batch.output_files import write_output_file


def test_output_file_has_default_permissions_and_follows_symbolic_links(tmp_path):
    reference = tmp_path / "reference"
    reference.write_bytes(b"")
    (tmp_path / "link").symlink_to("target")
    write_output_file(tmp_path / "link", b"data")
    assert (tmp_path / "target").read_bytes() == b"data"
    assert (tmp_path / "target").stat().st_mode == reference.stat().st_mode
