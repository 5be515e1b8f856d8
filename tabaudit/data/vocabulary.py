"""Words that hint at what a column holds. They are English, and only ever add to other evidence."""

import re

from tabaudit.arrays import ColumnName


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# In column names.
PERSON = _words(
    "patient pat pt subject subj participant person individual customer cust client member user "
    "employee student borrower applicant holder policyholder cardholder insured donor respondent"
)
KEY = _words("id identifier uuid guid key ref reference no nr num number")
PERSONAL_KEY = _words(
    "ssn mrn nhs iban passport email mail phone telephone tel mobile username login pid "
    "patientid subjectid usubjid customerid clientid userid personid memberid"
)
RECORD = _words("account acct card policy record case chart licence license contract loan claim")
NAME = _words("name names surname forename firstname lastname fullname nickname initials")
OWN_NAME = NAME | PERSON | _words("first last given family middle maiden full")
ADDRESS = _words("address addr street")
BIRTH = _words("birth born dob birthday birthdate")
AGE = BIRTH | _words("age")
TRAIT = AGE | _words("sex gender ethnicity race height")
STAFF = _words("doctor physician surgeon nurse clinician provider agent advisor officer")
CATEGORY = STAFF | _words(
    "state country county city town region district area zip zipcode postcode postal tract "
    "diagnosis diag dx icd cpt drg procedure drug medication disease test ward unit department "
    "dept hospital clinic site centre center facility branch store shop merchant agency bank "
    "school course product item sku brand model make category class type group sector industry "
    "occupation job plan protocol batch language nationality"
)
MEASURE = _words(
    "of count total length amount price cost charge charges value balance income salary revenue "
    "limit weight population age days minutes seconds time timestamp date year score rate"
)

# In cells.
PLACEHOLDERS = frozenset(
    {"", "-", "--", "?", ".", "na", "n/a", "nan", "none", "null", "nil", "unknown", "missing"}
    | {"not known", "not given", "not available", "not provided", "not recorded", "refused"}
    | {"declined", "withheld", "anonymous", "redacted", "other", "tbd"}
)
PERSONAL_NAMES = _words(
    # Given names.
    "aaron adam ahmed aisha alan albert alex alexander ali alice amanda amelia amir amy ana andrea "
    "andrew angela ann anna anne anthony antonio arjun arthur ashley ava barbara ben benjamin "
    "beth betty bill bob brenda brian bruce carl carla carlos carmen carol caroline catherine "
    "charles charlotte chloe chris christine christopher claire clara cynthia dan daniel dave "
    "david deborah dennis diana diane diego donald donna dorothy edward elena elizabeth ella "
    "emily emma eric erin ethan eva eve fatima felix fiona francesco frank fred gary george "
    "giovanni giulia grace greg hannah hans harry hassan heidi helen henry hiroshi hugo ian "
    "ibrahim ingrid irene isabel isabella ivan jack jacob james jan jane janet jason jean jeffrey "
    "jennifer jessica jim joan joe john jonathan jorge jose joseph joshua juan judy julia julie "
    "justin karen karl kate katherine kathleen kelly kenneth kevin kimberly lars laura leo liam "
    "linda lisa luca lucas lucy luis marco margaret maria marie mark martha mary matthew mei "
    "melissa mia michael michelle miguel mike mohamed mohammed muhammad nancy nicholas nicole "
    "nina noah nora olga oliver olivia omar oscar pablo pamela patricia patrick paul paula pedro "
    "peter pierre priya rachel rahul raj rebecca richard robert ronald rosa ruth ryan sam "
    "samantha samuel sandra sara sarah sharon sofia sophia sophie stephanie stephen steven sue "
    "susan thomas tim timothy tina tom uma victor wei wendy william yuki yusuf zoe "
    # Family names.
    "adams allen alvarez anderson bailey baker becker bennett bernard brown campbell carter chen "
    "clark cohen collins cook cooper costa cruz davies davis diaz dubois edwards evans fernandez "
    "ferrari fischer flores garcia gomez gonzalez gupta hall hansen harris hernandez hill "
    "hoffmann huang hughes ivanov jackson jensen johansson johnson jones khan kim king kowalski "
    "kumar lee lewis li lin liu lopez martin martinez meyer miller mitchell moore morales morgan "
    "morris mueller muller müller murphy nelson nguyen novak nowak okafor ortiz park parker patel "
    "perez peterson phillips ramirez reed reyes rivera roberts robinson rodriguez rogers rossi "
    "russo sanchez santos sato schmidt schneider scott shah sharma silva singh smith stewart "
    "suzuki tanaka taylor thompson torres tran turner wagner walker wang watson weber williams "
    "wilson wong wood wright wu yang yilmaz young zhang zhao"
)


def words_in(name: ColumnName) -> frozenset[str]:
    """The words of a column name, in lower case: `patientID_2` has patient and id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return frozenset(re.findall(r"[^\W\d_]+", spaced.lower()))
