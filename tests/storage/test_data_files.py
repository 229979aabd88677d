import gzip
import pickle

import numpy as np
import pandas as pd
import pytest

import softcommittee as sc
from softcommittee.interface.cli import run_command

MATRIX = [[0.5, -1.25, 3], [2, 1234.5, -0.125], [1.5, 0, 7]]
PLAIN = "0.5,-1.25,3\n2,1234.5,-0.125\n1.5,0,7\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


def read_text(tmp_path, text):
    path = tmp_path / "data.csv"
    path.write_bytes(text.encode())
    return sc.read_matrix(path)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        EUROPEAN,
        "Measurements, 2024\n\na;b;c\n" + EUROPEAN + ";;\n",
        PLAIN.replace(",", "\t").replace("-", "−"),
        "# a b c\n" + PLAIN.replace(",", "   "),
        ",0,1,2\n" + "".join(f"{row},{line}\n" for row, line in enumerate(PLAIN.split())),
        '"0,5","-1,25",3\n2,"1234,5","-0,125"\n"1,5",0,7',
    ],
)
def test_common_table_formats_give_the_same_matrix(tmp_path, text):
    assert read_text(tmp_path, text).tolist() == MATRIX


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("1234.5", "tall"), "line 2, column 2 has 'tall'"),
        (PLAIN.replace("0.5", "NaN", 1), "line 1, column 1 has 'NaN'"),
        (PLAIN.replace("0.5", "#DIV/0!", 1), "line 1, column 1 has '#DIV/0!'"),
        (PLAIN.replace("1234.5", ""), "line 2, column 2 is empty"),
        (PLAIN + "1,2\n", "line 4 has 2 numbers, and the rows above have 3"),
        ('1,2\n"1,234",3\n4,0.5', "line 2 has '1,234'.*thousands"),
        ("1;2\n1.234;3\n4;0,5", "line 2 has '1.234'.*thousands"),
        ("a,b\n", "no row of numbers"),
    ],
)
def test_an_invalid_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(sc.InputError, match=f"data.csv.*{message}"):
        read_text(tmp_path, text)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, 2], [3, np.nan]]), r"nan at \[1, 1\]"),
        (np.zeros((2, 0)), "shape"),
        (np.array(1.0), "shape"),
        (np.ones((2, 2), complex), "complex128"),
        (np.array([{"pickled": 1}]), "not a whole .npy file of numbers"),
    ],
)
def test_a_bad_array_is_refused(tmp_path, array, message):
    np.save(tmp_path / "data.npy", array)
    with pytest.raises(sc.InputError, match=message):
        sc.read_matrix(tmp_path / "data.npy")


def test_files_and_flags_name_a_matrix_or_a_spectrum(tmp_path, monkeypatch, capsys):
    data = np.random.default_rng(0).normal(size=(40, 6)) * np.arange(1, 7)
    directory = tmp_path / "study"
    directory.mkdir()
    np.save(directory / "rows.npy", data)
    np.savetxt(directory / "rows.csv", data, delimiter=",")
    np.savetxt(directory / "spectrum.txt", np.linalg.eigvalsh(np.cov(data.T)))
    (directory / "own.toml").write_text("inputs = {data = 'rows.npy', test_fraction = 0.5}")
    monkeypatch.chdir(tmp_path)
    expected = sc.predict(sc.Scenario(inputs=data), 5)
    for arguments in (
        ["study/own.toml"],
        ["--inputs", "study/rows.csv"],
        ["--inputs", "{spectrum = 'study/spectrum.txt'}"],
    ):
        assert run_command(["predict", *arguments, "--time", "5", "--out", "result.nc"]) == 0
        np.testing.assert_allclose(sc.load("result.nc").R, expected.R, atol=1e-9)
    assert run_command(["predict", "--inputs", "rows.csv"]) == 2
    assert "Cannot read 'rows.csv'" in capsys.readouterr().err


def create_frame(column_count=4):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(6, column_count)))


NAMED = create_frame().add_prefix("x")
FROM_ONE = NAMED.set_axis(range(1, 7))
SHUFFLED = NAMED.set_axis([7, 2, 40, 3, 11, 5])
LARGE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12)))
TEXT_INDEX = NAMED.set_axis(list("abcdef"))


@pytest.mark.parametrize("frame", [NAMED, FROM_ONE, SHUFFLED, TEXT_INDEX, create_frame()])
@pytest.mark.parametrize("name", ["", "rownames", "id", "ID", "Unnamed: 0", "index", "sample_id"])
def test_named_index_column_is_skipped(tmp_path, frame, name):
    np.testing.assert_array_equal(read_text(tmp_path, frame.to_csv(index_label=name)), frame)


@pytest.mark.parametrize(
    "text",
    [
        NAMED.to_csv(index_label=False),
        FROM_ONE.to_csv(index_label=False, sep=" "),
        TEXT_INDEX.to_csv(index_label=False, sep="\t"),
        create_frame().to_csv(index_label=False),
        create_frame().to_csv(index=False),
        "Title\n\n" + create_frame().to_csv(index=False),
        "Title\n\n" + create_frame().set_axis(range(1, 5), axis=1).to_csv(),
        SHUFFLED.reset_index(names="Unnamed: 0").to_csv(),
        NAMED.assign(id=range(100, 106)).to_csv(index=False),
        "# " + FROM_ONE.to_csv(index_label="id"),
        "#" + FROM_ONE.to_csv(),
        "a,b,c,d\n,cm,kg,s\n" + NAMED.to_csv(index=False, header=False),
        "index,x,y,z\n" + NAMED.to_csv(index=False, header=False),
        'Three word title\n# an "unmatched quote\n' + NAMED.to_csv(index=False, header=False, sep=" "),
    ],
)
def test_header_and_index_layouts_give_the_same_matrix(tmp_path, text):
    np.testing.assert_array_equal(read_text(tmp_path, text), NAMED)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("dtype", [float, int])
def test_long_numbered_header_is_skipped(tmp_path, start, dtype):
    frame = (100 * create_frame(20)).astype(dtype).set_axis(range(start, start + 20), axis=1)
    np.testing.assert_array_equal(read_text(tmp_path, frame.to_csv(index=False)), frame)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (pd.Series([4, 1]).to_csv(), [[4], [1]]),
        (pd.Series([0, 4], name="eigenvalue").to_csv(index=False), [[0], [4]]),
        ("0.0\n4\n1\n", [[0], [4], [1]]),
        ("1\n2\n3\n", [[1], [2], [3]]),
        ("1,2,3\n", [[1, 2, 3]]),
        ("1.0,2,3\n7,5,6\n", [[1, 2, 3], [7, 5, 6]]),
        ("a,b,c\n0,1,2\n7,5,6\n", [[0, 1, 2], [7, 5, 6]]),
        ("1,2,3\n2,9,4\n3,4,20\n", [[1, 2, 3], [2, 9, 4], [3, 4, 20]]),
    ],
)
def test_data_that_resembles_numbering_is_kept(tmp_path, text, expected):
    assert read_text(tmp_path, text).tolist() == expected


def test_every_level_of_an_unnamed_index_is_skipped(tmp_path):
    frame = LARGE.add_prefix("x").set_axis(pd.MultiIndex.from_product([range(8), range(5)]))
    np.testing.assert_array_equal(read_text(tmp_path, frame.to_csv()), LARGE)


@pytest.mark.parametrize(
    ("name", "cause"), [("Unnamed: 0", "row index"), ("id", "row index"), ("label", "labels")]
)
def test_data_frame_with_an_index_or_label_column_is_refused(name, cause):
    frame = LARGE.add_prefix("x")
    assert sc.Scenario(inputs=frame.assign(index=0.5)).inputs.dimension == 13
    for inputs in (invalid := frame.assign(**{name: range(40)})), {"data": invalid}:
        with pytest.raises(sc.InputError, match=f"column '{name}'.*{cause}"):
            sc.Scenario(inputs=inputs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NAMED.to_csv(header=False), r"column 1 from line 1 \(0, 1, 2, ...\).*delete the column"),
        (FROM_ONE.to_csv(header=False), r"column 1 from line 1 \(1, 2, 3, ...\).*row index"),
        (FROM_ONE.to_csv(index_label="obs"), "column 1, headed 'obs', from line 1"),
        (SHUFFLED.to_csv(index_label=False), r"column 1 from line 1 \(7, 2, 40, ...\)"),
        (NAMED.assign(id=[1, 1, 2, 2, 3, 3]).to_csv(index=False), "column 5, headed 'id'"),
        (pd.Series([4, 1]).to_csv(index=False), r"line 1 \(0\) could be a header.*0\.0"),
        (create_frame(2).to_csv(index=False), r"line 1 \(0, 1\) could be a header"),
        ("1,2,3\n" + PLAIN, r"line 1 \(1, 2, 3\) could be a header"),
        ("0,1,2\n5,0,1\n2,2,0\n", r"line 1 \(0, 1, 2\) could be a header"),
        ("400,450,500\n0.5,1,2\n3,1.5,2\n", r"line 1 \(400, 450, 500\) could be a header"),
        (NAMED.assign(label=1).to_csv(index=False), "line 1 names column 5 'label'.*delete"),
        (NAMED.assign(Class="cat").to_csv(index_label=False), "line 1 names column 6 'Class'"),
        (NAMED.assign(y=0.5).to_csv(index=False), "column 5 'y'"),
        (create_frame().assign(target=1).to_csv(index=False), "column 5 'target'"),
        ("# a,b,target\n" + PLAIN, "column 3 'target'"),
        ("a,label,c\ncm,none,kg\n" + PLAIN, "line 1 names column 2 'label'"),
        ("".join(f"{3 * row},0.5\n" for row in range(10)), r"column 1 from line 1 \(0, 3, 6, ...\)"),
        (NAMED.to_csv() + "Total,1,2,3,4\n", "line 8, column 1 has 'Total'"),
        (LARGE.sample(frac=1, random_state=0).to_csv(header=False), "column 1 .* row index"),
        (LARGE.sample(frac=0.5, random_state=0).to_csv(header=False), "column 1 .* row index"),
        (pd.concat([LARGE, LARGE]).to_csv(header=False), "column 1 .* row index"),
        (LARGE.sample(frac=1, axis=1, random_state=0).to_csv(index=False), "line 1 .* could be a header"),
        (LARGE.set_axis(np.linspace(400.5, 700.5, 12), axis=1).to_csv(index=False), "evenly spaced"),
        (",1\n2.5,3\n", "line 1, column 1 is empty"),
        ("NA\n4\n1\n", "line 1, column 1 has 'NA'"),
        ("(1.5)\n4\n1\n", r"line 1, column 1 has '\(1.5\)'"),
        ("a,b,c\n#N/A,#N/A,#N/A\n" + PLAIN, "line 2, column 1 has '#N/A'"),
    ],
)
def test_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(sc.InputError, match=f"data.csv.*{message}"):
        read_text(tmp_path, text)


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz", "data.CSV.GZ", "data.csv.bz2", "data.csv.xz"])
def test_compressed_table_with_windows_1252_header(tmp_path, name):
    NAMED.set_axis(["Größe", "°C", "µm", "€"], axis=1).to_csv(tmp_path / name, encoding="cp1252")
    np.testing.assert_array_equal(sc.read_matrix(tmp_path / name), NAMED)


@pytest.mark.parametrize("shape", [(5, 7), (5, 28, 28), (5, 4, 4, 3)])
@pytest.mark.parametrize(
    ("name", "save"), [("a.npy", np.save), ("a.npz", np.savez), ("a.npz", np.savez_compressed)]
)
def test_array_is_flattened_to_one_example_per_row(tmp_path, shape, name, save):
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    save(tmp_path / name, np.asfortranarray(images))
    assert sc.read_matrix(tmp_path / name).tolist() == [image.ravel().tolist() for image in images]


def test_archive_with_several_arrays_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", images=np.ones((2, 3)), labels=np.ones(2))
    with pytest.raises(sc.InputError, match=r"2 arrays.*images.*labels"):
        sc.read_matrix(tmp_path / "a.npz")


def test_archive_of_objects_is_not_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", np.array(MATRIX, dtype=object))
    with pytest.raises(sc.InputError, match="never loaded"):
        sc.read_matrix(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(PLAIN.encode(), mtime=0)[:-12], "truncated"),
        ("a.csv.gz", PLAIN.encode(), "not a .gz file"),
        ("a.csv", PLAIN.encode("utf-16"), "UTF-8"),
        ("a.csv", "–1.5\n4\n".encode("cp1252"), "line 1, column 1"),
        ("a.pkl", pickle.dumps(MATRIX), "UTF-8"),
        ("a.npy", pickle.dumps(MATRIX), "never loaded"),
        ("a.npz", pickle.dumps(MATRIX), "never loaded"),
    ],
    ids=range(7),
)
def test_unreadable_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(sc.InputError, match=message):
        sc.read_matrix(tmp_path / name)
