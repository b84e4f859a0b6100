import pytest

from arena import DohyoError
from selfplay.cli.flagfiles import FlagFiles


def expand(path):
    return list(FlagFiles().expand([f"--flagfile={path}"]))


@pytest.mark.parametrize(
    "content",
    [
        b"match\n--workdir=it's my run\n--seed=3",
        b"\xef\xbb\xbf# note\r\n\r\n  match\r\n// note\r\n--workdir=it's my run  \r\n\t--seed = 3 # note\r\n",
        "match\n--workdir=it's my run\n--seed=3\n".encode("utf-16"),
        b'match --workdir "it\'s my run" \\\n  --seed 3',
    ],
)
def test_flag_files_in_any_spelling(tmp_path, content):
    (tmp_path / "inner").write_bytes(content)
    (tmp_path / "outer").write_text("--flagfile=inner")
    assert expand(tmp_path / "outer") == ["match", "--workdir=it's my run", "--seed=3"]


def test_a_flag_file_that_includes_itself_is_refused(dohyo, tmp_path):
    (tmp_path / "loop").write_text("--flagfile=loop")
    assert "includes itself" in dohyo("--flagfile=loop", status=2)


@pytest.mark.parametrize(("files", "mentions", "message"), [(200, 1, "nested 100 deep"), (40, 2, "5,000 arguments")])
def test_a_long_chain_of_flag_files_is_refused(tmp_path, files, mentions, message):
    for number in range(files):
        (tmp_path / f"{number}.flags").write_text(f"--flagfile={number + 1}.flags\n" * mentions)
    (tmp_path / f"{files}.flags").touch()
    with pytest.raises(DohyoError, match=message):
        expand(tmp_path / "0.flags")


def test_long_runs_of_spaces_are_read(tmp_path):
    gap = " " * 100_000
    (tmp_path / "wide").write_text(f"{gap}\ntest{gap}still{gap}--seed{gap}3{gap}\n--workdir=a{gap}b")
    assert expand(tmp_path / "wide") == ["test", "still", "--seed=3", f"--workdir=a{gap}b"]


def test_a_line_that_names_a_file_is_one_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my walk.npz").touch()
    (tmp_path / "my run").mkdir()
    (tmp_path / "flags").write_text("match\nmy walk.npz\nmy run@50%\nstill random")
    assert expand("flags") == ["match", "my walk.npz", "my run@50%", "still", "random"]


@pytest.mark.parametrize("content", ["motion\nmy walk.npz", "motion my walk.npz", "match\nmy walk.npz"])
def test_an_error_about_a_line_that_was_split_says_to_quote_it(dohyo, tmp_path, content):
    (tmp_path / "flags").write_text(content)
    assert "put the name in quotes" in dohyo("--flagfile=flags", status=2)


def test_another_error_does_not_speak_of_quotes(dohyo, tmp_path):
    (tmp_path / "flags").write_text("match still random\n--sed=1")
    assert "quotes" not in dohyo("--flagfile=flags", status=2)
