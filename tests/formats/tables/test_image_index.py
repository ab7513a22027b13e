import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from lightning_data.formats.tables.image_index import NOT_FOUND, SEVERAL, ImageIndex

parts = st.lists(st.sampled_from(["a", "b", "é", "a.b"]), min_size=1, max_size=3).map("/".join)
paths = st.tuples(parts, st.sampled_from([".png", ".jpg"])).map("".join)


@given(st.lists(paths, min_size=1, unique=True), st.lists(parts | paths, min_size=1))
def test_a_cell_names_the_one_image_whose_path_ends_in_it(files, cells):
    def expected(cell):
        fits = [n for n, file in enumerate(files) for name in (file, file[:-4]) if f"/{name}".endswith(f"/{cell}")]
        if fits:
            return fits[0] if len(fits) == 1 else SEVERAL
        tails = [file for file in files if cell.endswith(f"/{file}")]
        return files.index(max(tails, key=len)) if tails else NOT_FOUND

    assert ImageIndex({"": files}).find(pa.array(cells, pa.large_string())).tolist() == list(map(expected, cells))


def test_where_splits_reuse_names_a_later_split_needs_its_folder():
    index = ImageIndex({"train": ["train/1.png"], "test": ["test/1.png", "test/2.png"]})
    assert index.find(pa.array(["1", "2", "test/1", "test\\2.png"], pa.large_string())).tolist() == [0, NOT_FOUND, 1, 2]
