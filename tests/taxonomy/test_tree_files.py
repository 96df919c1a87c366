import gzip

import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.formats.table_options import TableOptions
from taxonomy_svc.tree_files import Entry, read_tree

PATHS = ["Home", "Home > Pots, Pans", "Home > Pots, Pans > 炒锅", "Toys"]
FORMS = {
    "paths.txt": "Home\nHome > Pots, Pans\n\nHome > Pots, Pans > 炒锅\nToys\nToys\n",
    "windows.txt": "\ufeff" + "\r\n".join(PATHS),
    "google.txt": "# Version: 1\n1 - Home\n22 - Home > Pots, Pans\n3 - Home > Pots, Pans > 炒锅\n4 - Toys\n",
    "google.csv": '1,Home,,\n22,Home,"Pots, Pans",\n3,Home,"Pots, Pans",炒锅\n4,Toys,,\n',
    "column.csv": 'path\nHome\n"Home > Pots, Pans"\n"Home > Pots, Pans > 炒锅"\nToys\n',
    "catalogue.tsv": "store\titem_id\tcategory\n" + "".join(f"s\t{at}\t{path}\n" for at, path in enumerate(PATHS)),
    "levels.csv": "Level 2;Level 1;Level 3\n;Home;\nPots, Pans;Home;\nPots, Pans;Home;炒锅\n;Toys;\n",
    "merged.tsv": "一级类目\t二级类目\t三级类目\nHome\t\t\n\tPots, Pans\t\n\t\t炒锅\nToys\t\t\n",
    "outline.txt": "Home\n\tPots, Pans\n\t\t炒锅\nToys\n",
    "indented.txt": "Home\n  Pots, Pans\n    炒锅\nToys\n",
    "parents.csv": 'id,parentId,name\n1,,Home\n2,1.0,"Pots, Pans"\n3,2,炒锅\n4,0,Toys\n',
    "iab.tsv": "Relational ID System\t\t\tTiers\t\t\nUnique ID\tParent\tName\tTier 1\tTier 2\tTier 3\n1\t\tHome\tHome\n"
    "2\t1\tPots, Pans\tHome\tPots, Pans\nX3\t2\t炒锅\tHome\tPots, Pans\t炒锅\n4\t4\tToys\tToys\n",
    "iab-1.tsv": "IAB Code\tTier\tIAB Category\nIAB1\tTier 1\tHome\nIAB1-1\tTier 2\tPots, Pans\n"
    "IAB1-1-1\tTier 3\t炒锅\nIAB2\tTier 1\tToys\n",
    "shopify.txt": "# Format: ID : path\n\n"
    + "".join(
        f"gid://shopify/Category/{code:<8} : {path}\n"
        for code, path in zip(["hg", "hg-1", "hg-1-1", "tg"], PATHS, strict=True)
    ),
    "ebay.csv": "CategoryID,CategoryLevel,CategoryName,CategoryParentID\n"
    '5,1,Home,5\n6,2,"Pots, Pans",5\n7,3,炒锅,6\n8,1,Toys,8\n',
    "subcategories.csv": "Category,Subcategory,Sub-subcategory\n"
    'Home,,\nHome,"Pots, Pans",\nHome,"Pots, Pans",炒锅\nToys,,\n',
    "slashes.txt": "\n".join(PATHS).replace(" > ", "/") + "\nHome/Pots, Pans",
    "arrows.txt": "\n".join(PATHS).replace(">", "»"),
    "entities.txt": "\n".join(PATHS).replace(">", "&gt;").replace(",", "&#44;"),
    "bare.csv": "Home;;\nHome;Pots, Pans;\nHome;Pots, Pans;炒锅\nToys;;\n",
    "parents.jsonl": '{"id":1,"pid":null,"name":"Home"}\n{"id":2,"pid":1,"name":"Pots, Pans"}\n'
    '{"id":3,"pid":2,"name":"炒锅"}\n{"id":4,"pid":null,"name":"Toys"}\n',
}


def paths_in(file, encoding="utf-8", **columns):
    return [entry.path for entry in read_tree(file, TableOptions(encoding, columns))]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_paths(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    assert paths_in(tmp_path / name) == PATHS


def test_spreadsheets_gzip_and_other_encodings(tmp_path):
    table = {"id": [1, 2, 3, 4], "parent_id": [None, 1, 2, None], "name": ["Home", "Pots, Pans", "炒锅", "Toys"]}
    pl.DataFrame(table).write_excel(tmp_path / "tree.xlsx")
    (tmp_path / "tree.txt.gz").write_bytes(gzip.compress("\n".join(PATHS).encode("gbk")))
    assert paths_in(tmp_path / "tree.xlsx") == paths_in(tmp_path / "tree.txt.gz", "gbk") == PATHS
    with pytest.raises(BadInputError, match="not utf-8"):
        read_tree(tmp_path / "tree.txt.gz")


def test_the_user_names_the_columns_of_an_unknown_header(tmp_path):
    (file := tmp_path / "tree.txt").write_text("Dept|Aisle|Buyer\nHome|Pots|Ann\nToys|Dolls|Bo\n")
    with pytest.raises(BadInputError, match="columns Dept, Aisle, Buyer"):
        paths_in(file)
    assert paths_in(file, level_1="Dept", level_2="aisle") == ["Home > Pots", "Toys > Dolls"]
    with pytest.raises(BadInputError, match="none of id, parent_id"):
        paths_in(file, tier="Dept")
    file.write_text("path,size\nHome > Pots,3\n")  # the other file of a `map`
    assert paths_in(file, level_1="Dept", level_2="aisle") == ["Home > Pots"]


def test_a_line_without_the_id_that_the_others_have_is_refused(tmp_path):
    (tmp_path / "tree.txt").write_text("Our categories\n1 - Home\n2 - Home > Pots\n")
    with pytest.raises(BadInputError, match="line 1, has no ID"):
        read_tree(tmp_path / "tree.txt")


def test_a_name_may_start_with_a_number_sign(tmp_path):
    (tmp_path / "tree.txt").write_text("# 2 paths\n#10 Envelopes\n#10 Envelopes > Window\n")
    assert paths_in(tmp_path / "tree.txt") == ["#10 Envelopes", "#10 Envelopes > Window"]


def test_a_path_that_looks_like_a_header_is_a_path(tmp_path):
    lines = ["Cables, Cat 6", "Office > Tags, Label"]
    (tmp_path / "tree.txt").write_text("\n".join(lines))
    assert paths_in(tmp_path / "tree.txt") == lines


@pytest.mark.parametrize("name", ["google.txt", "google.csv"])
def test_the_files_own_ids_are_kept(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    assert read_tree(tmp_path / name)[1] == Entry("Home > Pots, Pans", "22")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,parent_id,name\n1,,Home\n2,3,Pots\n3,2,Pans\n", r"cycle of parents: Pans \(ID 3\) > Pots \(ID 2\)"),
        ("Dept,Aisle\nHome,Pots\nHome,Pans\n", "columns Dept, Aisle.*--column level_1=HEADER"),
        ("Our tree\nDept;Aisle\nHome;Pots\nToys;Dolls\n", "columns Dept, Aisle"),
        ("ref,up,text\n1,,Home\n2,1,Pots\n", "columns ref, up, text"),
        ("Our tree\nHome,,\nHome,Pots,\nHome,Pots,Woks\n", "needs the column"),
        ("Home,,checked\nHome,Pots,\n", "needs the column"),
        ("2,Home,Pots\nn/a,Home,\n3,Home,Pans\n", "line 2, has no ID"),
        ("Our tree,\n,\nHome,\nHome,Pots\n", "line 1, looks like a title"),
        ('Home,"Pots\nand pans"\n', "line 1, has a stray quote"),
        ("1,0,Home\n2,1,Pots\n", "needs the column"),
        ("Warengruppe\nHome > Pots\nHome > Pans\n", "columns Warengruppe"),
        ("ref,text\n1,Home\n2,Home > Pots\n", "columns ref, text"),
        ("depth,name\n1,Home\n1,Toys\n2,Pots\n", "sorted by depth"),
        ("depth,name\n1,Home\n3,Pots\n", "Pots has no level above it"),
        ("id,parent_id,name\n1,,Home\n2,9,Pots\n", r"orphan: the parent of Pots \(ID 2\) is 9"),
        ("id,parent_id,name\n1,,Home\n1,,Toys\n", "Home and Toys have the same ID"),
        ("id,parent_id,name\n1,,\n", "line 2, has no name"),
        ("level1,level2\n,Pots\n", "Pots has no level above it"),
        ("id,parent_id,thing\n1,,Home\n2,1,Pots\n", "needs the column"),
        ("Home\nHome > Pots\n>\n", "line 3"),
        ("\n# nothing\n", "has no categories"),
    ],
)
def test_a_broken_tree_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "tree.csv").write_text(text)
    with pytest.raises(BadInputError, match=message):
        read_tree(tmp_path / "tree.csv")
