/// Whether a card number, given as the values of its digits, ends in the right check digit.
pub fn passes_luhn(digits: impl DoubleEndedIterator<Item = u8>) -> bool {
    let weigh = |(place, digit): (usize, u8)| match u64::from(digit) {
        digit if place % 2 == 0 => digit,
        digit @ 0..5 => digit * 2,
        digit => digit * 2 - 9,
    };
    digits.rev().enumerate().map(weigh).sum::<u64>().is_multiple_of(10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_wrong_digit_is_caught() {
        let number = [7, 9, 9, 2, 7, 3, 9, 8, 7, 1, 3];
        for place in 0..number.len() {
            for digit in 0..10 {
                let mut typed = number;
                typed[place] = digit;
                assert_eq!(passes_luhn(typed.into_iter()), typed == number, "{typed:?}");
            }
        }
    }
}
