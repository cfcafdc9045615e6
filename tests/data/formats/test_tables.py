import csv
import gzip
import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudseg import CloudsegError, prepare
from cloudseg.data.formats import tables
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.formats.tables import read_list
from tests.helpers import data_set, masks_of

CLEAN = "Image_Label,EncodedPixels\né_1.png_Fish,1 2 9 1\né_1.png_Crème,\n007.png_Fish,\n007.png_Crème,24 1\n"
MASKS = {("é_1.png", "Fish"): "1 2 9 1", ("007.png", "Crème"): "24 1"}
LINES = CLEAN.splitlines()


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "utf-8 after a long stretch of ASCII": ("title" * 9000 + "\n" + CLEAN).encode(),
    "windows-1252 after a long stretch of ASCII": ("title" * 9000 + "\n" + CLEAN).encode("cp1252"),
    "a title in Chinese": "雲の種類\n" + CLEAN,
    "windows-1252": CLEAN.encode("cp1252"),
    "split accents": CLEAN.replace("é", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in LINES),
    "header case": CLEAN.replace("Image_Label,EncodedPixels", " image label , ENCODED PIXELS "),
    "title": "Labels, as exported\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "index": "\n".join(f"{number or ''},{line}" for number, line in enumerate(LINES)),
    "extra column": "\n".join(
        f'{line},"a note,\non two lines"' if n else f"{line},note" for n, line in enumerate(LINES)
    ),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "row order": "\n".join([LINES[0], *LINES[:0:-1]]),
    "spelt empty": CLEAN.replace("Crème,\n", "Crème, -1\n").replace("Fish,\n", "Fish,NaN\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(train=CLEAN, __MACOSX="junk"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them(form, tmp_path):
    store = prepare(data_set(tmp_path, SAVED_AS[form], ["é_1.png", "007.png"]))
    assert store.classes == ["Crème", "Fish"] and masks_of(store) == MASKS


@pytest.mark.parametrize("name", ["train.csv.zip", "train.csv.gz"])
def test_packed_tables_are_found(name, tmp_path):
    data_set(tmp_path, SAVED_AS["zip" if name.endswith("zip") else "gzip"], ["é_1.png", "007.png"])
    (tmp_path / "train.csv").rename(tmp_path / name)
    assert masks_of(prepare(tmp_path)) == MASKS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (LINES[0], "no rows"),
        ("name,pixels\na.png,1 1", "data.id_column"),
        ("Image_Label,EncodedPixels,EncodedPixels\na.png_x,1 1,2 2", "more than one column"),
        ("Image_Label,EncodedPixels\na.png_x,1,1", "line 2.*3 cells"),
        ('Image_Label,EncodedPixels\na.png_x,"1 1\nb.png_x,2 2', "line 2.*quotes"),
        ("Image_Label,EncodedPixels\na.png,1 1", "<image>_<class>"),
        ("Image_Label,EncodedPixels\na.png_x,1 1\nb.png_X,", "differ only in case"),
        (gzip.compress(CLEAN.encode())[:-12], "cut or damaged"),
        (zipped(a="1", b="2"), "2 files"),
        (zipped(**{"[Content_Types].xml": ""}), "workbook"),
        (b"\x89PNG\r\n\x00\x00\x00", "not text"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "bytes",
)
def test_unreadable_tables_name_the_cause(content, cause, tmp_path):
    with pytest.raises(CloudsegError, match=cause) as error:
        prepare(data_set(tmp_path, content))
    assert "train.csv" in str(error.value)


def test_a_cell_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELL", 1000)
    with pytest.raises(CloudsegError, match="line 2 is over the limit of 1,000"):
        prepare(data_set(tmp_path, "ImageId,EncodedPixels\na," + "1 1 " * 300))


def test_list_files(tmp_path):
    (tmp_path / "list.txt").write_bytes('# inputs\r\n"a b.png",\r\n\r\n é.png \r\n'.encode("utf-16"))
    assert tables.read_list(tmp_path / "list.txt") == [(2, "a b.png"), (4, "é.png")]


names = st.text("ab01é_,;\"'. -", min_size=1, max_size=8).filter(lambda name: name == name.strip())


@given(
    rows=st.lists(st.tuples(names, st.sampled_from(["", "1 1", "007 3"])), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
)
def test_cells_come_back_as_typed(tmp_path_factory, rows, delimiter, quoting, ending, encoding):
    path = tmp_path_factory.getbasetemp() / "typed.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows([("id", "rle"), *rows])
    problems = []
    assert [(row.image, row.rle) for row in RleTable(path).rows(problems)] == rows and not problems


@given(st.sampled_from([b"", b"id,rle\n", b"\xff\xfe", b"\x1f\x8b", b"PK\x03\x04"]), st.binary(max_size=40))
def test_any_bytes_are_read_or_refused(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "bytes.csv"
    path.write_bytes(start + rest)
    try:
        rows = list(RleTable(path).rows([]))
    except CloudsegError as error:
        assert "bytes.csv" in str(error)
    else:
        assert start == b"id,rle\n" and all(row.image for row in rows)


def test_utf_16_without_its_mark_is_refused(tmp_path):
    (tmp_path / "list.txt").write_bytes("a.png\nb.png\n".encode("utf-16-be"))
    with pytest.raises(CloudsegError, match=r"line 1 is not text. Save the file as CSV in UTF-8"):
        read_list(tmp_path / "list.txt")
