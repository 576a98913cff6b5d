import Sorting.Basic

/-! The result of sorting is in order. -/

namespace Sorting

/-- Placing an element in a sorted list keeps it sorted. -/
theorem sorted_place (x : Nat) {xs : List Nat} (h : Sorted xs) : Sorted (place x xs) := by
  induction xs with
  | nil => simp [place, Sorted]
  | cons y ys ih =>
    obtain ⟨least, rest⟩ := h
    unfold place
    split
    · refine ⟨fun z hz => ?_, least, rest⟩
      rcases List.mem_cons.mp hz with rfl | hz
      · assumption
      · exact Nat.le_trans ‹x ≤ y› (least z hz)
    · refine ⟨fun z hz => ?_, ih rest⟩
      rcases mem_place.mp hz with rfl | hz
      · omega
      · exact least z hz

/-- Insertion sort returns a sorted list. -/
theorem sorted_sort (xs : List Nat) : Sorted (sort xs) := by
  induction xs with
  | nil => trivial
  | cons x xs ih => exact sorted_place x ih

/-- An element that is at most all the others is placed at the front. -/
theorem place_least {x : Nat} {xs : List Nat} (h : ∀ y ∈ xs, x ≤ y) : place x xs = x :: xs := by
  cases xs with
  | nil => rfl
  | cons y ys => simp [place, h y]

/-- Sorting leaves a sorted list as it is. -/
theorem sort_of_sorted {xs : List Nat} (h : Sorted xs) : sort xs = xs := by
  induction xs with
  | nil => rfl
  | cons x xs ih => rw [sort, ih h.2, place_least h.1]

/-- Sorting twice is the same as sorting once. -/
theorem sort_sort (xs : List Nat) : sort (sort xs) = sort xs :=
  sort_of_sorted (sorted_sort xs)

end Sorting
