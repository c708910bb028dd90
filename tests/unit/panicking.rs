use std::cell::Cell;

thread_local! { static DROPPED: Cell<u32> = Cell::new(0); }

struct Guard(u32);

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.with(|total| total.set(total.get() + self.0));
    }
}

#[inline(never)]
fn pick(items: &[u32], index: usize) -> u32 {
    let _guard = Guard(index as u32 + 1);
    match items[index] {
        0 => 5,
        1 => pick(items, index + 1) * 3,
        2 => index as u32 / items[0],
        3 => items.iter().sum(),
        other => other << 2,
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let items: Vec<u32> = (0..5 * std::env::args().count() as u32).collect();
    for index in 0..7 {
        let outcome = std::panic::catch_unwind(|| pick(&items, index));
        println!("{:?} {}", outcome.ok(), DROPPED.with(Cell::get));
    }
}
