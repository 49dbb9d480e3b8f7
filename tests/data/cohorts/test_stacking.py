from pathlib import Path

import numpy as np
import pytest

from milbench import load
from milbench.errors import InputError


def read(*sheets, **options):
    """Rows are separated by spaces."""
    Path("d").mkdir(exist_ok=True)
    for slide in "abcd":
        np.save(f"d/{slide}", np.ones((2, 3)))
    paths = [Path(f"sheet{number}.csv") for number in range(len(sheets))]
    for path, text in zip(paths, sheets, strict=True):
        path.write_text(text.replace(" ", "\n"))
    bags = load("d", labels=paths, **options)
    return list(zip(bags.ids.tolist(), bags.labels.tolist(), strict=True))


@pytest.mark.parametrize(
    ("sheets", "options"),
    [
        (["slide,label a,0 b,1", "Label,Slide 0,c 1,d"], {}),
        (["slide,label a,0 b, c,0", "slide,label b.svs,1 c.svs,0.0 d.svs,1"], {}),
        (["slide,case_id a,p b,q", "case_id,label p,0 q,1", "slide,case_id c,r d,s", "case_id,label r,0 s,1"], {}),
        (["slide,label,drug a,NA,x a,0,y b,1,x b,,y c,0,x d,1,x"], {}),
        (["bag,label a,0 a,0 b,1 c,0 d,1"], {}),
        (["who,label a,0 a,0 b,1 b,1 c,0 d,1"], {"bag_column": "who"}),
        (["case_id,label a,0 a,0 b,1 b,1 c,0 d,1"], {"bag_column": "case_id", "merge_by": "case_id"}),
        (["slide,case_id a,p b,q c,r d,s", "case_id,label,drug p,,x p,0,y q,1,x q,1,y r,0,x s,1,x"], {}),
        ([",train,train_label,test,test_label 0,a,0,d,1.0 1,b,1,, 2,c,0,,"], {}),
        (["train,train_sex,val,val_sex a,0,c,0 b,1,d,1"], {"label_column": "val_sex"}),
    ],
)
def test_each_slide_is_one_bag_with_the_label_that_its_rows_give(sheets, options):
    assert read(*sheets, **options) == [("a", 0), ("b", 1), ("c", 0), ("d", 1)]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        (["slide,label a,0 b,1", "slide,label b,0 c,0 d,1"], "gives b.npy several rows that differ in 'label'"),
        (["slide,label,case_id a,0,p a,0,q b,1,r c,0,s d,1,t"], "gives a.npy several rows that differ in 'case_id'"),
        (["slide,label a,0 b,1", "slide,label c,0 ,1"], "no bag id: 3 of sheet1.csv"),
        (["bag,slide,label a,a,0 a,b,0 c,c,1 c,d,1"], "--merge-by bag"),
    ],
)
def test_rows_that_conflict_are_refused(sheets, cause):
    with pytest.raises(InputError, match=cause):
        read(*sheets)
