import pytest

from milbench.spelling import as_seen, canonical, id_key, plain, slide_key, tcga_patient


@pytest.mark.parametrize(
    ("key", "same", "other"),
    [
        (as_seen, ["a b", " a\N{NO-BREAK SPACE}b", "a\N{ZERO WIDTH SPACE} b"], "A b"),
        (plain, ["bag_id", "Bag (ID)", "bag-id"], "bag"),
        (canonical, ["1", "+1", "1.", "1,0"], "-1"),
        (id_key, ["7", "007", "7.0"], "7.svs"),
        (slide_key, ["a.DX1", "scans/A.dx1.ome.tiff"], "a.DX2"),
        (tcga_patient, ["TCGA-AB-0001-01Z", "x_tcga.ab.0001.01", "TCGA_AB_0001", "TCGA-AB-0001DX1"], "TCGA-AB-0002"),
    ],
)
def test_each_kind_of_name_forgives_its_own_differences(key, same, other):
    assert {key(text) for text in same} == {key(same[0])} != {key(other)}


def test_a_name_without_a_barcode_has_no_patient():
    assert tcga_patient("TCGA-DX1") is None
