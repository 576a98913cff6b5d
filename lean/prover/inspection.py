"""The dictionaries that `env_inspect` and `env_module_read` return. Their keys are PyPantograph's."""

from typing import Required, TypedDict


class PrintedExpr(TypedDict):
    pp: str


class PositionDict(TypedDict):
    line: int
    column: int


class InductiveInfo(TypedDict):
    numParams: int
    numIndices: int
    all: list[str]
    ctors: list[str]
    isRec: bool
    isReflexive: bool
    isNested: bool


class ConstructorInfo(TypedDict):
    induct: str
    cidx: int
    numParams: int
    numFields: int


class RecursorRule(TypedDict):
    ctor: str
    nFields: int
    rhs: PrintedExpr


class RecursorInfo(TypedDict):
    all: list[str]
    numParams: int
    numIndices: int
    numMotives: int
    numMinors: int
    k: bool
    rules: list[RecursorRule]


class ConstantInfo(TypedDict, total=False):
    type: Required[PrintedExpr]
    isUnsafe: Required[bool]
    module: str
    publicName: str
    sourceUri: str
    sourceStart: PositionDict
    sourceEnd: PositionDict
    value: PrintedExpr
    typeDependency: list[str]
    valueDependency: list[str]
    inductInfo: InductiveInfo
    constructorInfo: ConstructorInfo
    recursorInfo: RecursorInfo


class ModuleInfo(TypedDict):
    imports: list[str]
    constNames: list[str]
    extraConstNames: list[str]
