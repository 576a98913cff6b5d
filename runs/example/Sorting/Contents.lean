import Sorting.Basic

/-! Sorting neither adds nor loses elements. -/

namespace Sorting

/-- Placing an element makes a list one longer. -/
theorem length_place (x : Nat) (xs : List Nat) : (place x xs).length = xs.length + 1 := by
  induction xs with
  | nil => rfl
  | cons y ys ih =>
    unfold place
    split <;> simp [ih]

/-- Sorting keeps the length of a list. -/
theorem length_sort (xs : List Nat) : (sort xs).length = xs.length := by
  induction xs with
  | nil => rfl
  | cons x xs ih => rw [sort, length_place, ih, List.length_cons]

/-- A list and its sorted form have the same members. -/
theorem mem_sort {y : Nat} {xs : List Nat} : y ∈ sort xs ↔ y ∈ xs := by
  induction xs with
  | nil => simp [sort]
  | cons x xs ih => simp [sort, mem_place, ih]

end Sorting
