import Sorting.Basic

/-! Sorting and sums. -/

namespace Sorting

/-- Placing `x` in a list adds `x` to its sum. -/
theorem sum_place (x : Nat) (xs : List Nat) : (place x xs).sum = x + xs.sum := by
  induction xs with
  | nil => rfl
  | cons y ys ih =>
    unfold place
    split
    · rfl
    · simp only [List.sum_cons, ih]
      omega

/-- Sorting keeps the sum of a list. -/
theorem sum_sort (xs : List Nat) : (sort xs).sum = xs.sum := by
  induction xs with
  | nil => rfl
  | cons x xs ih => rw [sort, sum_place, ih, List.sum_cons]

end Sorting
