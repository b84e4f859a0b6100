"""The live page, on which episodes can be watched, rewound and disturbed."""
