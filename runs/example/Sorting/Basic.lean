/-! Insertion sort on lists of natural numbers. -/

namespace Sorting

/-- Puts `x` before the first element that is at least as large. -/
def place (x : Nat) : List Nat → List Nat
  | [] => [x]
  | y :: ys => if x ≤ y then x :: y :: ys else y :: place x ys

def sort : List Nat → List Nat
  | [] => []
  | x :: xs => place x (sort xs)

/-- Every element is at most all those after it. -/
def Sorted : List Nat → Prop
  | [] => True
  | x :: xs => (∀ y ∈ xs, x ≤ y) ∧ Sorted xs

/-- Placing an element adds that element and no other. -/
theorem mem_place {x y : Nat} {xs : List Nat} : y ∈ place x xs ↔ y = x ∨ y ∈ xs := by
  induction xs with
  | nil => simp [place]
  | cons z zs ih =>
    unfold place
    split <;> simp [ih, or_left_comm]

end Sorting
