"""The commands of docs/recipes.md, on made-up files that are laid out as each source's are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.advice import opened, write_slides
from tests.manual import Page

GDC, OLD_GDC, SURVIVAL, SUBTYPES, NODES, STAGES, FOLLOW_UP, CHECKBOX = Page("recipes.md").commands
PATIENTS = [f"TCGA-ZZ-{9000 + number}" for number in range(12)]
UUID = "01A6FC27-9FD6-F362-7C9E-C57D25E23667"


@pytest.fixture
def tcga():
    """Every patient has a tumour slide. The first two have another, and the third has one of normal tissue."""
    barcodes = [f"{patient}-01Z-00-DX1" for patient in PATIENTS]
    barcodes += [f"{patient}-01Z-00-DX2" for patient in PATIENTS[:2]]
    barcodes.append(f"{PATIENTS[2]}-11A-01-TS1")
    write_slides([f"{barcode}.{UUID}" for barcode in barcodes])


def outcomes(bags):
    return dict(zip(bags.ids, bags.labels[["event", "time"]].tolist(), strict=True))


def assert_tcga_survival(bags):
    assert outcomes(bags) == {patient: (number % 3 == 0, 100 + number) for number, patient in enumerate(PATIENTS)}
    assert len(bags.slide_names) == 14


def gdc_rows():
    for number, patient in enumerate(PATIENTS):
        is_dead = number % 3 == 0
        last_visit = 100 + number
        if is_dead:
            last_visit = 50 if number % 2 else "'--"
        for treatment in ("Radiation Therapy, NOS", "Pharmaceutical Therapy, NOS"):
            yield {
                "project.project_id": "TCGA-BRCA",
                "cases.case_id": f"{number:08x}{UUID[8:].lower()}",
                "cases.submitter_id": patient,
                "demographic.days_to_death": 100 + number if is_dead else "'--",
                "demographic.submitter_id": f"{patient}_demographic",
                "demographic.vital_status": "Dead" if is_dead else "Alive",
                "diagnoses.days_to_last_follow_up": last_visit,
                "diagnoses.diagnosis_is_primary_disease": "true",
                "treatments.treatment_type": treatment,
            }


def test_gdc(tcga):
    rows = list(gdc_rows())
    other_diagnosis = {"diagnoses.diagnosis_is_primary_disease": "false", "diagnoses.days_to_last_follow_up": "'--"}
    pd.DataFrame([rows[2] | other_diagnosis, *rows]).to_csv("clinical.tsv", sep="\t", index=False)
    assert_tcga_survival(opened(GDC))


def test_an_older_gdc_export(tcga):
    table = pd.DataFrame(gdc_rows()).drop(
        columns=["demographic.submitter_id", "diagnoses.diagnosis_is_primary_disease"]
    )
    table.columns = [name.partition(".")[2].replace("submitter", "case_submitter") for name in table.columns]
    table.to_csv("clinical.tsv", sep="\t", index=False)
    assert_tcga_survival(opened(OLD_GDC))


def write_cbioportal(name, titles, columns, rows):
    comments = [titles, titles, ["STRING"] * len(titles), ["1"] * len(titles)]
    lines = ["#" + "\t".join(comment) for comment in comments]
    lines += ["\t".join(map(str, row)) for row in (columns, *rows)]
    Path(name).write_text("\n".join(lines) + "\n")


def test_cbioportal_patients(tcga):
    rows = [(name, "0:LIVING" if number % 3 else "1:DECEASED", 100 + number) for number, name in enumerate(PATIENTS)]
    rows.append(("TCGA-ZZ-9999", "[Not Available]", "[Not Available]"))
    titles = ["Patient Identifier", "Overall Survival Status", "Overall Survival (Months)"]
    write_cbioportal("data_clinical_patient.txt", titles, ["PATIENT_ID", "OS_STATUS", "OS_MONTHS"], rows)
    assert_tcga_survival(opened(SURVIVAL))


def test_cbioportal_samples(tcga):
    codes = dict(zip(PATIENTS, ["ILC", "IDC"] * 5 + ["MDLC", "BRCNOS"], strict=True))
    rows = [(patient, f"{patient}-01", code) for patient, code in codes.items()]
    titles = ["Patient Identifier", "Sample Identifier", "Oncotree Code"]
    write_cbioportal("data_clinical_sample.txt", titles, ["PATIENT_ID", "SAMPLE_ID", "ONCOTREE_CODE"], rows)
    bags = opened(SUBTYPES)
    assert sorted(bags.groups) == sorted(PATIENTS[:10] + PATIENTS[:2])
    assert list(bags.patients) == [name[:12] for name in bags.ids]
    assert bags.labels.tolist() == [codes[name[:12]] == "ILC" for name in bags.ids]


@pytest.fixture
def camelyon():
    """The label of each slide, and of each patient's archive."""
    findings = {"pN0": "negative", "pN0(i+)": "itc", "pN1mi": "micro", "pN1": "macro"}
    labels = {}
    for number, stage in enumerate(list(findings) * 2):
        labels[f"patient_{number:03}.zip"] = stage
        for node in range(5):
            labels[f"patient_{number:03}_node_{node}.tif"] = findings[stage] if node < 2 else "negative"
    pd.DataFrame(labels.items(), columns=["patient", "stage"]).to_csv("stage_labels.csv", index=False)
    write_slides([name.removesuffix(".tif") for name in labels if name.endswith(".tif")])
    return labels


def test_camelyon17_nodes(camelyon):
    bags = opened(NODES)
    assert len(bags) == 40
    assert list(bags.patients) == list(bags.groups) == [name[:11] for name in bags.ids]
    assert bags.labels.tolist() == [camelyon[f"{name}.tif"] in ("micro", "macro") for name in bags.ids]


def test_camelyon17_stages(camelyon):
    bags = opened(STAGES)
    assert len(bags.slide_names) == 40
    stages = dict(zip(bags.ids, np.array(bags.class_names)[bags.labels], strict=True))
    assert stages == {name: stage for name, stage in camelyon.items() if name.endswith(".zip")}


@pytest.fixture
def redcap():
    """Record 12's form on pathology was never filled in, and record 1 has two slides."""
    lines = [
        "record_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,mutation___1,mutation___2,"
        "pathology_complete,surgery_date,last_contact,status,drug"
    ]
    for record in range(1, 13):
        lines.append(f"{record},baseline_arm_1,,,0,{record % 2},{0 if record == 12 else 2},,,,")
        lines.append(f"{record},follow_up_arm_1,,,,,,2020-01-01,2020-02-{record:02},{1 + record % 3},")
        lines.append(f"{record},follow_up_arm_1,medication,1,,,,,,,tamoxifen")
    Path("export.csv").write_text("\n".join(lines) + "\n", encoding="utf-8-sig")
    write_slides(["1_b", *(f"{record}_a" for record in range(1, 13))])


def test_redcap_survival(redcap):
    bags = opened(FOLLOW_UP)
    assert outcomes(bags) == {str(record): (record % 3 == 1, 30 + record) for record in range(1, 13)}
    assert len(bags.slide_names) == 13


def test_redcap_checkbox(redcap):
    bags = opened(CHECKBOX)
    assert sorted(map(int, bags.groups)) == [1, *range(1, 12)]
    assert bags.labels.tolist() == [int(name.partition("_")[0]) % 2 for name in bags.ids]
